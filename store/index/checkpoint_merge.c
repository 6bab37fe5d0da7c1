#include "store/index/checkpoint_merge.h"

#include "base/invariant.h"
#include "base/prefetch.h"

enum { PREFETCH_DISTANCE = 16, MENTION_BYTES_GUESS = 256 };

struct column {
    struct slice name;
    struct column *follower; /* The next attribute last time, as rows repeat their layout. */
    uint32_t number;
    uint8_t rank[SORT_SLACK_BYTES]; /* Among the attributes, be32. */
    int64_t surplus;
    size_t change_count;
    struct sort_item *values;
    struct sort_item *values_end;
    struct slice part;
};

/* In the stream, a part of a key is | size u8 | bytes |. An entity is a part, and a change is this,
 * its value as a part, and its payload. */
struct __attribute__((packed)) record {
    uint32_t column;
    uint32_t payload_size;
    bool is_new;
    uint8_t value_size;
    uint8_t value[];
};

/* A column's item is numbered with its entity's place among the sorted ones, times this, plus the
 * size of its payload up to 2. A change that repeats a value is then seldom read again. */
enum { PAYLOAD_FORMS = 3 };

_Static_assert(KEY_PART_BYTES_MAX <= UINT8_MAX, "a part's size must fit a byte");
_Static_assert((int)KEY_SLACK_BYTES >= (int)SORT_SLACK_BYTES, "parts are sorted where they lie");

static inline struct slice part_at(const uint8_t *bytes)
{
    return slice_of(bytes, bytes[-1]);
}

static inline const struct record *record_of(const uint8_t *value)
{
    return (const struct record *)(value - sizeof(struct record));
}

static inline struct slice payload_of(const struct record *record)
{
    return slice_of(record->value + record->value_size, record->payload_size);
}

/* ---- Gathering */

static struct column *new_column(struct harvest *harvest, struct slice attribute)
{
    struct key key = {0};
    key_add_value(&key, attribute);
    struct column *column = arena_new(&harvest->names, sizeof *column);
    column->name = arena_copy(&harvest->names, attribute);
    column->part = arena_copy(&harvest->names, slice_of(key.bytes, key.size + KEY_SLACK_BYTES));
    column->part.size = key.size;
    column->number = (uint32_t)harvest->columns.count;
    VECTOR_PUSH(&harvest->columns, column);
    table_insert(&harvest->columns_by_name, column);
    return column;
}

static inline struct column *column_after(struct harvest *harvest, struct column *last,
                                          struct slice attribute)
{
    if (last && last->follower && slice_equal(last->follower->name, attribute))
        return last->follower;
    struct column *column = table_find(&harvest->columns_by_name, attribute);
    if (!column)
        column = new_column(harvest, attribute);
    if (last)
        last->follower = column;
    return column;
}

static inline void put_part(struct buffer *stream, struct slice value)
{
    uint8_t *to = buffer_extend(stream, 1 + key_part_size(value));
    *to = (uint8_t)key_part_size(value);
    key_part_write(to + 1, value);
}

static inline void add_change(struct harvest *harvest, struct column *column,
                              const struct change *change)
{
    struct buffer *stream = &harvest->stream;
    size_t start = stream->size;
    buffer_extend(stream, offsetof(struct record, value_size));
    put_part(stream, change->value);
    size_t payload_start = stream->size;
    entry_put_payload(stream, change, change->after);
    struct record *record = (struct record *)(stream->data + start);
    record->column = column->number;
    record->payload_size = (uint32_t)(stream->size - payload_start);
    record->is_new = !change->before.size;
    column->surplus += (change->after.size > 0) - (change->before.size > 0);
    column->change_count++;
    harvest->change_count++;
}

void harvest_add(struct harvest *harvest, struct slice changes, struct edit_sink *boundaries)
{
    struct column *column = NULL;
    for (struct change change = {0}; changes.size;) {
        const uint8_t *entity = change.entity.data, *attribute = change.attribute.data;
        envelope_take_change(&changes, &change);
        INVARIANT(change.entity.data);
        if (change.entity.data != entity) {
            VECTOR_PUSH(&harvest->starts, (uint32_t)harvest->stream.size);
            put_part(&harvest->stream, change.entity);
        }
        if (!column || change.attribute.data != attribute)
            column = column_after(harvest, column, change.attribute);
        add_change(harvest, column, &change);
        if (change.before.size > 1 || change.after.size > 1)
            entry_edit_change(boundaries, ORDER_BOUNDARY, &change);
    }
}

/* ---- The entity order */

/* Gives each its rank, and its share of `values`. */
static void sort_columns(struct harvest *harvest, sort_items *order)
{
    VECTOR_EACH (column, &harvest->columns)
        VECTOR_PUSH(order, sort_item_of((*column)->part, (*column)->number));
    sorter_sort(&harvest->sorter, order->items, order->count);
    bool has_room = VECTOR_RESERVE(&harvest->values, harvest->change_count);
    INVARIANT(has_room);
    struct sort_item *values = harvest->values.items;
    VECTOR_EACH (item, order) {
        struct column *column = harvest->columns.items[item->number];
        store_be32(column->rank, (uint32_t)(item - order->items));
        column->values = column->values_end = values;
        values += column->change_count;
    }
}

static void sort_entities(struct harvest *harvest)
{
    for (uint32_t i = 0; i < harvest->starts.count; i++)
        VECTOR_PUSH(&harvest->entities,
                    sort_item_of(part_at(harvest->stream.data + harvest->starts.items[i] + 1), i));
    VECTOR_PUSH(&harvest->starts, (uint32_t)harvest->stream.size);
    sorter_sort(&harvest->sorter, harvest->entities.items, harvest->entities.count);
}

/* Lists the changes that follow this mention of an entity, to be sorted by attribute. */
static inline void list_changes(struct harvest *harvest, const struct sort_item *mention)
{
    const uint8_t *stream = harvest->stream.data;
    const uint8_t *end = stream + harvest->starts.items[mention->number + 1];
    for (const uint8_t *next = mention->key + part_at(mention->key).size; next < end;) {
        const struct record *record = (const struct record *)next;
        struct slice rank =
            slice_of(harvest->columns.items[record->column]->rank, sizeof(uint32_t));
        VECTOR_PUSH(&harvest->changes, sort_item_of(rank, (uint32_t)(record->value - stream)));
        next = payload_of(record).data + record->payload_size;
    }
}

/* For changes of one entity and attribute; `key` holds the entity. Each fact that differs in the
 * end is merged, and passed on to its column. */
static inline void merge_facts(struct harvest *harvest, struct merge *merge, struct key *key,
                               uint32_t entity_at, struct sort_item *first, struct sort_item *end)
{
    const uint8_t *stream = harvest->stream.data;
    struct column *column = harvest->columns.items[record_of(stream + first->number)->column];
    for (struct sort_item *item = first; item < end; item++)
        *item = sort_item_of(part_at(stream + item->number), 0);
    if (end - first > 1)
        sorter_sort(&harvest->sorter, first, (size_t)(end - first));
    key_add_with_slack(key, column->part);
    size_t prefix_size = key->size;
    for (struct sort_item *next; first < end; first = next) {
        next = sort_run_end(first, end);
        const struct record *last = record_of(next[-1].key);
        if (record_of(first->key)->is_new && !last->payload_size)
            continue;
        key->size = prefix_size;
        key_add_with_slack(key, part_at(last->value));
        merge_put(merge, key, payload_of(last));
        uint32_t form = last->payload_size < PAYLOAD_FORMS ? last->payload_size : PAYLOAD_FORMS - 1;
        *column->values_end++ =
            sort_item_of(part_at(last->value), entity_at * PAYLOAD_FORMS + form);
    }
}

PREFETCHER void prefetch_mention(const struct harvest *harvest, const struct sort_item *mention)
{
    __builtin_prefetch(&harvest->starts.items[mention->number + 1]);
    prefetch(mention->key - 1, MENTION_BYTES_GUESS);
}

static void merge_entities(struct harvest *harvest, struct merge *merge)
{
    sort_items *changes = &harvest->changes;
    struct sort_item *mention = harvest->entities.items, *end = mention + harvest->entities.count;
    struct key key = {0};
    while (mention < end) {
        struct slice entity = part_at(mention->key);
        uint32_t entity_at = (uint32_t)harvest->sorted_entities.size + 1;
        buffer_put(&harvest->sorted_entities, slice_of(entity.data - 1, 1 + entity.size));
        changes->count = 0;
        for (const struct sort_item *next = sort_run_end(mention, end); mention < next; mention++) {
            if (end - mention > PREFETCH_DISTANCE)
                prefetch_mention(harvest, mention + PREFETCH_DISTANCE);
            list_changes(harvest, mention);
        }
        sorter_sort(&harvest->sorter, changes->items, changes->count);
        key_begin(&key, ORDER_ENTITY);
        key_add_with_slack(&key, entity);
        struct sort_item *changes_end = changes->items + changes->count;
        for (struct sort_item *first = changes->items, *next; first < changes_end; first = next) {
            next = sort_run_end(first, changes_end);
            key.size = 1 + entity.size;
            merge_facts(harvest, merge, &key, entity_at, first, next);
        }
    }
}

/* ---- The attribute order, and the counts */

PREFETCHER void prefetch_item(const uint8_t *entities, const struct sort_item *item)
{
    const uint8_t *entity = entities + item->number / PAYLOAD_FORMS;
    __builtin_prefetch(entity - 1);
    __builtin_prefetch(entity + KEY_SLACK_BYTES - 1);
    if (!item->repeats) {
        __builtin_prefetch(item->key - 1);
        __builtin_prefetch(item->key + KEY_SLACK_BYTES - 1);
    }
}

static void merge_column(struct harvest *harvest, struct merge *merge, const struct column *column)
{
    const uint8_t *entities = harvest->sorted_entities.data;
    sorter_sort(&harvest->sorter, column->values, (size_t)(column->values_end - column->values));
    struct key key = {0};
    key_begin(&key, ORDER_ATTRIBUTE);
    key_add_with_slack(&key, column->part);
    size_t value_end = 0;
    for (const struct sort_item *item = column->values; item < column->values_end; item++) {
        if (column->values_end - item > PREFETCH_DISTANCE)
            prefetch_item(entities, item + PREFETCH_DISTANCE);
        if (!item->repeats) {
            key.size = 1 + column->part.size;
            key_add_with_slack(&key, part_at(item->key));
            value_end = key.size;
        }
        key.size = value_end;
        key_add_with_slack(&key, part_at(entities + item->number / PAYLOAD_FORMS));
        size_t form = item->number % PAYLOAD_FORMS;
        merge_put(merge, &key,
                  form < PAYLOAD_FORMS - 1 ? slice_of("", form) : payload_of(record_of(item->key)));
    }
}

bool harvest_count(const struct harvest *harvest, const struct store *store, MDB_txn *txn,
                   uint32_t database, struct edit_sink *sink)
{
    VECTOR_EACH (each, &harvest->columns) {
        const struct column *column = *each;
        uint64_t stored;
        if (!column->surplus)
            continue;
        if (!blocks_count(store, txn, database, column->name, &stored))
            return false;
        entry_edit_count(sink, column->name, stored + (uint64_t)column->surplus);
    }
    return true;
}

void harvest_merge(struct harvest *harvest, const struct store *store, struct writing *writing,
                   uint32_t database)
{
    if (!harvest->change_count)
        return;
    sort_items order = {0};
    struct merge merge = {.store = store, .writing = writing, .database = database};
    INVARIANT(harvest->stream.size < UINT32_MAX);
    buffer_grow(&harvest->stream, KEY_SLACK_BYTES);
    sort_columns(harvest, &order);
    sort_entities(harvest);
    merge_entities(harvest, &merge);
    merge_finish(&merge);
    INVARIANT(harvest->sorted_entities.size < UINT32_MAX / PAYLOAD_FORMS);
    buffer_grow(&harvest->sorted_entities, KEY_SLACK_BYTES);
    VECTOR_EACH (item, &order)
        merge_column(harvest, &merge, harvest->columns.items[item->number]);
    merge_finish(&merge);
    VECTOR_FREE(&order);
}

void harvest_clear(struct harvest *harvest)
{
    harvest->stream.size = harvest->sorted_entities.size = harvest->change_count = 0;
    harvest->starts.count = harvest->columns.count = harvest->entities.count = 0;
    table_clear(&harvest->columns_by_name);
    arena_clear(&harvest->names);
}

void harvest_free(struct harvest *harvest)
{
    buffer_free(&harvest->stream);
    VECTOR_FREE(&harvest->starts);
    VECTOR_FREE(&harvest->columns);
    table_free(&harvest->columns_by_name);
    arena_free(&harvest->names);
    VECTOR_FREE(&harvest->entities);
    buffer_free(&harvest->sorted_entities);
    VECTOR_FREE(&harvest->changes);
    VECTOR_FREE(&harvest->values);
    sorter_free(&harvest->sorter);
    harvest->change_count = 0;
}
