#include "worker/views/viewset.h"

#include "base/memory.h"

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
    table_free(&set->feeds);
    probe_free(&set->probe);
    VECTOR_FREE(&set->fed);
    VECTOR_FREE(&set->touched);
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

static struct feed *feed_of(struct viewset *set, struct slice attribute)
{
    struct feed *feed = table_find(&set->feeds, attribute);
    if (!feed) {
        feed = memory_new(sizeof *feed + attribute.size);
        feed->attribute =
            slice_of(memcpy(feed->bytes, attribute.data, attribute.size), attribute.size);
        table_insert(&set->feeds, feed);
    }
    return feed;
}

/* A family is listed in a feed once for each of its triggers that read it. */
static void subscribe(struct viewset *set, struct family *family)
{
    const struct query *query = family->plan.query;
    family->feeds = memory_new(family->plan.triggers.count * sizeof(struct feed *));
    for (size_t i = 0; i < family->plan.triggers.count; i++) {
        slot_t slot = family->plan.triggers.items[i].pattern->terms.items[TERM_ATTRIBUTE];
        family->feeds[i] = feed_of(
            set, slots_has(&query->constants, slot) ? query->slots[slot].value : slice_of("", 0));
        VECTOR_PUSH(&family->feeds[i]->families, family);
    }
}

static void unsubscribe(struct viewset *set, struct family *family)
{
    for (size_t i = 0; i < family->plan.triggers.count; i++) {
        struct feed *feed = family->feeds[i];
        size_t at = 0;
        while (feed->families.items[at] != family)
            at++;
        feed->families.items[at] = feed->families.items[--feed->families.count];
        if (feed->families.count)
            continue;
        VECTOR_EACH (fed, &set->fed)
            if (*fed == feed)
                *fed = NULL;
        table_remove(&set->feeds, feed->attribute);
        VECTOR_FREE(&feed->families);
        VECTOR_FREE(&feed->changes);
        free(feed);
    }
    free(family->feeds);
    family->feeds = NULL;
}

void viewset_add(struct viewset *set, struct view *view)
{
    struct family *family = family_for(set, view);
    if (!family->views.count) {
        subscribe(set, family);
        set->idle_family_count--;
    }
    family_add(family, view);
    set->view_count++;
}

void viewset_remove(struct viewset *set, struct view *view)
{
    struct family *family = view->family;
    family_remove(family, view);
    set->view_count--;
    if (!family->views.count) {
        unsubscribe(set, family);
        set->idle_family_count++;
    }
}

void viewset_list(const struct viewset *set, view_vector *views)
{
    TABLE_EACH (struct family, family, &set->families)
        VECTOR_EACH (view, &family->views)
            VECTOR_PUSH(views, *view);
}
