#include "worker/views/viewset.h"

/* Families without views are all forgotten when they pass one of these. The last is a part of the
 * room that their tenant has left. */
enum { IDLE_FAMILIES_MAX = 256, IDLE_BYTES_MAX = 8 << 20, IDLE_ROOM_FRACTION = 8 };

void viewset_init(struct viewset *set, struct statistics *statistics, struct quota *quota,
                  bool coalesces)
{
    set->quota = quota;
    set->statistics = statistics;
    set->coalesces = coalesces;
}

static void forget_idle_families(struct viewset *set)
{
    struct table busy = {0};
    TABLE_EACH (struct family, family, &set->families) {
        if (family->instances.count)
            table_insert(&busy, family);
        else
            family_destroy(&family);
    }
    table_free(&set->families);
    set->families = busy;
    set->idle_family_count = set->idle_bytes = 0;
}

void viewset_rest(struct viewset *set)
{
    if (set->idle_bytes &&
        (set->idle_bytes > IDLE_BYTES_MAX ||
         set->idle_bytes > quota_room(set->quota, QUOTA_TEMPORARY) / IDLE_ROOM_FRACTION))
        forget_idle_families(set);
}

void viewset_recount(struct viewset *set, struct family *family)
{
    struct charge *charge = &family->charge;
    size_t bytes = family_bytes(family);
    bool is_idle = !family->instances.count;
    if (bytes == charge->bytes && is_idle == charge->is_temporary)
        return;
    if (charge->is_temporary)
        set->idle_bytes -= charge->bytes;
    charge_set(charge, 0);
    charge->is_temporary = is_idle;
    charge_set(charge, bytes);
    if (is_idle)
        set->idle_bytes += bytes;
}

void viewset_free(struct viewset *set)
{
    forget_idle_families(set);
    change_filter_free(&set->filter);
    probe_free(&set->probe);
    withheld_free(&set->withheld);

    VECTOR_FREE(&set->reruns);
}

struct family *viewset_family(struct viewset *set, struct view *view)
{
    struct family *family = table_find(&set->families, view->instance.query->key);
    if (!family) {
        if (set->idle_family_count >= IDLE_FAMILIES_MAX)
            forget_idle_families(set);
        family = family_new(view->instance.query, set->statistics, set->quota);
        viewset_recount(set, family);
        table_insert(&set->families, family);
        set->idle_family_count++;
    }
    if (view->instance.query != family->plan.query) {
        query_release(&view->instance.query);
        view->instance.query = query_retain(family->plan.query);
    }
    return family;
}

void viewset_add(struct viewset *set, struct view *view)
{
    struct family *family = viewset_family(set, view);
    size_t varied = slots_count(family->varying);
    set->idle_family_count -= !family->instances.count;
    family_add(family, &view->instance);
    if (family->filter_nodes && slots_count(family->varying) != varied)
        change_filter_unsubscribe(&set->filter, family);
    if (!family->filter_nodes)
        change_filter_subscribe(&set->filter, family);
    set->view_count++;
    viewset_recount(set, family);
}

void viewset_remove(struct viewset *set, struct view *view)
{
    struct family *family = view->instance.family;
    family_remove(family, &view->instance);
    set->view_count--;
    if (!family->instances.count) {
        change_filter_unsubscribe(&set->filter, family);
        set->idle_family_count++;
        viewset_recount(set, family);
    }
}

void viewset_list(const struct viewset *set, view_vector *views)
{
    TABLE_EACH (struct family, family, &set->families)
        VECTOR_EACH (instance, &family->instances)
            VECTOR_PUSH(views, view_of(*instance));
}
