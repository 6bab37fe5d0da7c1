/* Moving the instances of callees from one set to another, with the views that read them. */
#include "base/memory.h"
#include "worker/instances/derived.h"

/* The instances of one family. */
struct bundle_part {
    struct slot_set keyed;
    struct table derived;
};

struct bundle {
    VECTOR(struct bundle_part) parts;
    instance_vector views;
    uint64_t last_rank;
    struct charge charge; /* It holds a reference to its quota. */
};

static void pack_family(struct bundle *bundle, struct family *family)
{
    TABLE_EACH (struct derived, derived, &family->derived) {
        family_set_remove(&derived->instance);
        derived_unindex_rows(derived);
        derived->home = NULL;
        derived->bytes = derived->mark = 0;
    }
    struct slot_set keyed = slots_without(family->plan.parameters, family->plan.query->parameters);
    VECTOR_PUSH(&bundle->parts, (struct bundle_part){keyed, family->derived});
    family->derived = (struct table){0};
}

void family_set_pack(struct family_set *set, const instance_vector *views)
{
    derived_settle(set);
    if (!views->count)
        return;
    struct bundle *bundle = memory_new(sizeof *bundle);
    VECTOR_EACH (view, views) {
        struct dependencies *dependencies = (*view)->dependencies;
        dependencies->bundle = bundle;
        dependencies->bundle_index = bundle->views.count;
        VECTOR_PUSH(&bundle->views, *view);
    }
    TABLE_EACH (struct family, family, &set->families)
        if (family->derived.count)
            pack_family(bundle, family);
    bundle->last_rank = set->last_rank;
    bundle->charge.quota = quota_retain(set->quota);
    charge_set(&set->charge, 0);
    charge_set(&bundle->charge, set->derived_bytes);
    set->derived_bytes = set->last_rank = 0;
}

size_t instance_bundle_size(const struct instance *view)
{
    const struct bundle *bundle = view->dependencies ? view->dependencies->bundle : NULL;
    return bundle ? bundle->views.count : 0;
}

/* Frees it with the instances that no set has taken. They may read each other. */
static void bundle_free(struct bundle *bundle)
{
    VECTOR_EACH (part, &bundle->parts)
        TABLE_EACH (struct derived, derived, &part->derived)
            if (!derived->home)
                dependencies_end(&derived->instance);
    VECTOR_EACH (part, &bundle->parts) {
        TABLE_EACH (struct derived, derived, &part->derived)
            if (!derived->home)
                derived_free(derived);
        table_free(&part->derived);
    }
    charge_set(&bundle->charge, 0);
    quota_release(&bundle->charge.quota);
    VECTOR_FREE(&bundle->parts);
    VECTOR_FREE(&bundle->views);
    free(bundle);
}

void bundle_leave(struct instance *view)
{
    struct bundle *bundle = view->dependencies->bundle;
    struct instance *last = bundle->views.items[--bundle->views.count];
    bundle->views.items[view->dependencies->bundle_index] = last;
    last->dependencies->bundle_index = view->dependencies->bundle_index;
    if (!bundle->views.count)
        bundle_free(bundle);
}

/* Its rows may come to rest on the set's, so they rank above them all. */
static void adopt(struct family *family, struct derived *derived)
{
    struct family_set *set = family->set;
    if (family->plan.query->is_recursive)
        TABLE_EACH (struct derived_row, row, &derived->rows)
            row->rank += set->last_rank;
    derived->home = family;
    derived->instance.id = ++set->last_id;
    table_insert(&family->derived, derived);
    derived_index_rows(derived);
    derived_recount(derived);
    family_set_add(family, &derived->instance);
}

/* Where the set has an equal instance already, that one stays. */
static void unpack_part(struct family_set *set, const struct bundle_part *part)
{
    struct family *family = NULL;
    TABLE_EACH (struct derived, derived, &part->derived) {
        if (!family)
            family = family_set_find_callee(set, derived->instance.query, part->keyed);
        struct derived *equal = table_find(&family->derived, derived->key);
        if (equal)
            dependencies_move(derived, equal);
        else
            adopt(family, derived);
    }
}

instance_vector family_set_unpack(struct family_set *set, struct instance *view)
{
    struct bundle *bundle = view->dependencies->bundle;
    instance_vector views = bundle->views;
    derived_settle(set);
    bundle->views = (instance_vector){0};
    VECTOR_EACH (each, &views)
        (*each)->dependencies->bundle = NULL;
    VECTOR_EACH (part, &bundle->parts) {
        unpack_part(set, part);
        /* Views may have left the bundle, and what only they read must not stay. */
        TABLE_EACH (struct derived, derived, &part->derived)
            derived_doubt(derived);
    }
    set->last_rank += bundle->last_rank;
    bundle_free(bundle);
    family_set_rest(set);
    return views;
}
