#include "worker/views/viewset.h"

enum { IDLE_FAMILIES_MAX = 256 }; /* Over: all are forgotten. */

void viewset_init(struct viewset *set, struct statistics *statistics, bool coalesces)
{
    set->statistics = statistics;
    set->coalesces = coalesces;
}

static void forget_idle_families(struct viewset *set)
{
    struct table busy = {0};
    TABLE_EACH (struct family, family, &set->families) {
        if (family->views.count)
            table_insert(&busy, family);
        else
            family_destroy(&family);
    }
    table_free(&set->families);
    set->families = busy;
    set->idle_family_count = 0;
}

void viewset_free(struct viewset *set)
{
    forget_idle_families(set);
    triage_free(&set->triage);
    probe_free(&set->probe);
    withheld_free(&set->withheld);

    VECTOR_FREE(&set->reruns);
}

static struct family *family_for(struct viewset *set, struct view *view)
{
    struct family *family = table_find(&set->families, view->query->key);
    if (!family) {
        if (set->idle_family_count >= IDLE_FAMILIES_MAX)
            forget_idle_families(set);
        family = family_new(view->query, set->statistics);
        table_insert(&set->families, family);
        set->idle_family_count++;
    }
    if (view->query != family->plan.query) {
        query_release(&view->query);
        view->query = query_retain(family->plan.query);
    }
    return family;
}

struct plan *viewset_plan(struct viewset *set, struct view *view)
{
    return &family_for(set, view)->plan;
}

void viewset_add(struct viewset *set, struct view *view)
{
    struct family *family = family_for(set, view);
    size_t varied = slots_count(family->varying);
    set->idle_family_count -= !family->views.count;
    family_add(family, view);
    if (family->feeds && slots_count(family->varying) != varied)
        triage_unsubscribe(&set->triage, family);
    if (!family->feeds)
        triage_subscribe(&set->triage, family);
    set->view_count++;
}

void viewset_remove(struct viewset *set, struct view *view)
{
    struct family *family = view->family;
    family_remove(family, view);
    set->view_count--;
    if (!family->views.count) {
        triage_unsubscribe(&set->triage, family);
        set->idle_family_count++;
    }
}

void viewset_list(const struct viewset *set, view_vector *views)
{
    TABLE_EACH (struct family, family, &set->families)
        VECTOR_EACH (view, &family->views)
            VECTOR_PUSH(views, *view);
}
