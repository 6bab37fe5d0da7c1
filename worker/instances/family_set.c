#include "base/memory.h"
#include "worker/instances/derived.h"

/* Families without instances are all forgotten when they pass one of these. The last is a part of
 * the room that their tenant has left. */
enum { IDLE_FAMILIES_MAX = 256, IDLE_BYTES_MAX = 8 << 20, IDLE_ROOM_FRACTION = 8 };
enum { CLOCK_UNIT_MS_MIN = 1000 }; /* Every unit is a multiple of it. */

void family_set_init(struct family_set *set, struct statistics *statistics, struct quota *quota)
{
    set->quota = set->charge.quota = quota;
    set->statistics = statistics;
}

static void forget_idle_families(struct family_set *set)
{
    struct table busy = {0};
    derived_settle(set);
    TABLE_EACH (struct family, family, &set->families) {
        for (size_t i = 0; i < family->plan.demand.call_count; i++)
            family->callees[i] = NULL;
        if (family->instances.count) {
            table_insert(&busy, family);
        } else {
            row_indexes_free(&family->row_indexes);
            family_destroy(&family);
        }
    }
    table_free(&set->families);
    set->families = busy;
    set->idle_count = set->idle_bytes = 0;
}

void family_set_free(struct family_set *set)
{
    forget_idle_families(set);
    charge_set(&set->charge, 0);
    change_filter_free(&set->filter);
    probe_free(&set->probe);
    VECTOR_FREE(&set->on_the_clock);
    VECTOR_FREE(&set->born);
    VECTOR_FREE(&set->changed);
    VECTOR_FREE(&set->doubted);
    VECTOR_FREE(&set->discarded);
    buffer_free(&set->key);
}

bool family_set_claim(struct family_set *set, enum quota_use use)
{
    derived_settle(set);
    return charge_try(&set->charge, set->derived_bytes, use);
}

bool family_set_rest(struct family_set *set)
{
    derived_settle(set);
    bool has_grown = set->derived_bytes > set->charge.bytes;
    if (set->derived_bytes != set->charge.bytes)
        charge_set(&set->charge, set->derived_bytes);
    if (set->idle_bytes &&
        (set->idle_bytes > IDLE_BYTES_MAX ||
         set->idle_bytes > quota_room(set->quota, QUOTA_TEMPORARY) / IDLE_ROOM_FRACTION))
        forget_idle_families(set);
    return has_grown && quota_is_exceeded(set->quota);
}

void family_recount(struct family *family)
{
    struct family_set *set = family->set;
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

static struct family *add_family(struct family_set *set, struct slice key, struct query *query,
                                 struct slot_set keyed)
{
    struct family *family = family_new(key, query, keyed, set->statistics, set->quota);
    family->set = set;
    family_recount(family);
    table_insert(&set->families, family);
    set->idle_count++;
    return family;
}

static void share_query(struct instance *instance, const struct family *family)
{
    if (instance->query == family->plan.query)
        return;
    query_release(&instance->query);
    instance->query = query_retain(family->plan.query);
}

struct family *family_set_find(struct family_set *set, struct instance *view)
{
    struct family *family = table_find(&set->families, view->query->key);
    if (!family && set->idle_count >= IDLE_FAMILIES_MAX)
        forget_idle_families(set);
    if (!family)
        family = add_family(set, view->query->key, view->query, (struct slot_set){0});
    share_query(view, family);
    return family;
}

struct family *family_set_find_callee(struct family_set *set, struct query *query,
                                      struct slot_set keyed)
{
    buffer_clear(&set->key);
    buffer_put(&set->key, query->key);
    buffer_put(&set->key, slice_of(&keyed, sizeof keyed));
    struct family *family = table_find(&set->families, buffer_slice(&set->key));
    return family ? family : add_family(set, buffer_slice(&set->key), query, keyed);
}

struct family *family_callee(struct family *caller, const struct planned_call *call)
{
    struct family **callee = &caller->callees[call - caller->plan.demand.calls];
    if (!*callee)
        *callee = family_set_find_callee(caller->set, call->callee, call->keyed);
    return *callee;
}

void family_set_add(struct family *family, struct instance *instance)
{
    struct family_set *set = family->set;
    size_t varied = slots_count(family->varying);
    bool was_idle = !family->instances.count;
    share_query(instance, family);
    family_add(family, instance);
    set->idle_count -= was_idle;
    if (was_idle && family->plan.clock.unit_ms)
        VECTOR_PUSH(&set->on_the_clock, family);
    if (!was_idle && slots_count(family->varying) != varied)
        change_filter_unsubscribe(&set->filter, family);
    if (!family->filter_nodes)
        change_filter_subscribe(&set->filter, family);
    family_recount(family);
}

void family_set_remove(struct instance *instance)
{
    struct family *family = instance->family;
    struct family_set *set = family->set;
    family_remove(family, instance);
    if (family->instances.count)
        return;
    change_filter_unsubscribe(&set->filter, family);
    if (family->plan.clock.unit_ms)
        VECTOR_REMOVE(&set->on_the_clock, family);
    set->idle_count++;
    family_recount(family);
}

static void touch_if_ticked(struct family_set *set, struct reader *reader)
{
    reader_look_back(reader, true);
    int64_t before = reader_time(reader);
    reader_look_back(reader, false);
    int64_t after = reader_time(reader);
    if (before / CLOCK_UNIT_MS_MIN == after / CLOCK_UNIT_MS_MIN)
        return;
    VECTOR_EACH (family, &set->on_the_clock) {
        int64_t unit = (*family)->plan.clock.unit_ms;
        if (((*family)->has_ticked = before / unit != after / unit))
            change_filter_touch(&set->filter, *family);
    }
}

void family_set_begin_step(struct family_set *set, struct reader *reader, const struct step *step)
{
    derived_settle(set);
    change_filter_fill(&set->filter, reader, step);
    if (set->on_the_clock.count)
        touch_if_ticked(set, reader);
}

/* The shallowest first, so that all that a callee reads has taken the step. */
struct family *family_set_next_callee(struct family_set *set)
{
    struct family *next = NULL;
    for (size_t i = 0; set->derived_bytes && i < set->filter.touched.count; i++) {
        struct family *family = set->filter.touched.items[i];
        const struct query *query = family->plan.query;
        if (query->owner && !family->has_advanced && family->instances.count &&
            (!next || query->depth < next->plan.query->depth))
            next = family;
        if (next && !next->plan.query->depth)
            break;
    }
    return next;
}

void family_set_end_step(struct family_set *set)
{
    change_filter_empty(&set->filter);
    derived_settle(set);
}
