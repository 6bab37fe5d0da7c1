#include "store/index/checkpoint_merge.h"

#include "base/invariant.h"
#include "base/prefetch.h"

enum { PREFETCH_DISTANCE = 16, OCCURRENCE_BYTES_GUESS = 256 };

/* One attribute's changes, for the attribute order. */
struct attribute_column {
    struct slice name;
    struct attribute_column *successor; /* Came next last time. Rows repeat their layout. */
    uint32_t number;
    uint8_t rank[SORT_SLACK_BYTES]; /* Among the attributes, be32. */
    int64_t count_delta;
    size_t change_count;
    struct sort_item *values;
    struct sort_item *values_end;
    struct slice part;
};

/* In the stream, a part of a key is | size u8 | bytes |. An entity is a part, and a change is this,
 * its value as a part, and its payload. */
struct __attribute__((packed)) staged_change {
    uint32_t column;
    uint32_t payload_size;
    bool is_new;
    uint8_t value_size;
    uint8_t value[];
};

/* The number of a column's item is PAYLOAD_FORMS times its entity's offset in `sorted_entities`,
 * plus the form of its payload: 0 for none, 1 for a single zero byte, 2 for any other. Only the
 * last form makes the merge go back to the stream for the payload. */
enum { PAYLOAD_FORMS = 3 };

_Static_assert(KEY_PART_BYTES_MAX <= UINT8_MAX, "a part's size must fit a byte");
_Static_assert((int)KEY_SLACK_BYTES >= (int)SORT_SLACK_BYTES, "parts are sorted where they lie");

static inline struct slice part_at(const uint8_t *bytes)
{
    return slice_of(bytes, bytes[-1]);
}

static inline const struct staged_change *record_of(const uint8_t *value)
{
    return (const struct staged_change *)(value - sizeof(struct staged_change));
}

static inline struct slice payload_of(const struct staged_change *record)
{
    return slice_of(record->value + record->value_size, record->payload_size);
}

/* ---- Gathering */

static struct attribute_column *new_column(struct merge_input *input, struct slice attribute)
{
    struct key key = {0};
    key_add_value(&key, attribute);
    struct attribute_column *column = arena_new(&input->names, sizeof *column);
    column->name = arena_copy(&input->names, attribute);
    column->part = arena_copy(&input->names, slice_of(key.bytes, key.size + KEY_SLACK_BYTES));
    column->part.size = key.size;
    column->number = (uint32_t)input->columns.count;
    VECTOR_PUSH(&input->columns, column);
    table_insert(&input->columns_by_name, column);
    return column;
}

static inline struct attribute_column *
column_after(struct merge_input *input, struct attribute_column *last, struct slice attribute)
{
    if (last && last->successor && slice_equal(last->successor->name, attribute))
        return last->successor;
    struct attribute_column *column = table_find(&input->columns_by_name, attribute);
    if (!column)
        column = new_column(input, attribute);
    if (last)
        last->successor = column;
    return column;
}

static inline void put_part(struct buffer *stream, struct slice value)
{
    uint8_t *to = buffer_extend(stream, 1 + key_part_size(value));
    *to = (uint8_t)key_part_size(value);
    key_part_write(to + 1, value);
}

static inline void add_change(struct merge_input *input, struct attribute_column *column,
                              const struct change *change)
{
    struct buffer *stream = &input->stream;
    size_t start = stream->size;
    buffer_extend(stream, offsetof(struct staged_change, value_size));
    put_part(stream, change->value);
    size_t payload_start = stream->size;
    entry_put_payload(stream, change, change->after);
    struct staged_change *record = (struct staged_change *)(stream->data + start);
    record->column = column->number;
    record->payload_size = (uint32_t)(stream->size - payload_start);
    record->is_new = !change->before.size;
    column->count_delta += (change->after.size > 0) - (change->before.size > 0);
    column->change_count++;
    input->change_count++;
}

void merge_input_add(struct merge_input *input, struct slice changes, struct edit_sink *boundaries)
{
    struct attribute_column *column = NULL;
    for (struct change change = {0}; changes.size;) {
        const uint8_t *entity = change.entity.data, *attribute = change.attribute.data;
        envelope_take_change(&changes, &change);
        INVARIANT(change.entity.data);
        if (change.entity.data != entity) {
            VECTOR_PUSH(&input->starts, (uint32_t)input->stream.size);
            put_part(&input->stream, change.entity);
        }
        if (!column || change.attribute.data != attribute)
            column = column_after(input, column, change.attribute);
        add_change(input, column, &change);
        if (change.before.size > 1 || change.after.size > 1)
            entry_edit_change(boundaries, ORDER_BOUNDARY, &change);
    }
}

/* ---- The entity order */

/* Gives each its rank, and its share of `values`. */
static void sort_columns(struct merge_input *input, sort_items *order)
{
    VECTOR_EACH (column, &input->columns)
        VECTOR_PUSH(order, sort_item_of((*column)->part, (*column)->number));
    sorter_sort(&input->sorter, order->items, order->count);
    bool has_room = VECTOR_RESERVE(&input->values, input->change_count);
    INVARIANT(has_room);
    struct sort_item *values = input->values.items;
    VECTOR_EACH (item, order) {
        struct attribute_column *column = input->columns.items[item->number];
        store_be32(column->rank, (uint32_t)(item - order->items));
        column->values = column->values_end = values;
        values += column->change_count;
    }
}

static void sort_entities(struct merge_input *input)
{
    for (uint32_t i = 0; i < input->starts.count; i++)
        VECTOR_PUSH(&input->entities,
                    sort_item_of(part_at(input->stream.data + input->starts.items[i] + 1), i));
    VECTOR_PUSH(&input->starts, (uint32_t)input->stream.size);
    sorter_sort(&input->sorter, input->entities.items, input->entities.count);
}

/* Lists the changes that follow this occurrence of an entity, to be sorted by attribute. */
static inline void list_changes(struct merge_input *input, const struct sort_item *occurrence)
{
    const uint8_t *stream = input->stream.data;
    const uint8_t *end = stream + input->starts.items[occurrence->number + 1];
    for (const uint8_t *next = occurrence->key + part_at(occurrence->key).size; next < end;) {
        const struct staged_change *record = (const struct staged_change *)next;
        struct slice rank = slice_of(input->columns.items[record->column]->rank, sizeof(uint32_t));
        VECTOR_PUSH(&input->changes, sort_item_of(rank, (uint32_t)(record->value - stream)));
        next = payload_of(record).data + record->payload_size;
    }
}

/* For changes of one entity and attribute; `key` holds the entity. Each fact that differs in the
 * end is merged, and passed on to its column. */
static inline void merge_facts(struct merge_input *input, struct block_merge *merge,
                               struct key *key, uint32_t entity_at, struct sort_item *first,
                               struct sort_item *end)
{
    const uint8_t *stream = input->stream.data;
    struct attribute_column *column =
        input->columns.items[record_of(stream + first->number)->column];
    for (struct sort_item *item = first; item < end; item++)
        *item = sort_item_of(part_at(stream + item->number), 0);
    if (end - first > 1)
        sorter_sort(&input->sorter, first, (size_t)(end - first));
    key_add_with_slack(key, column->part);
    size_t prefix_size = key->size;
    for (struct sort_item *next; first < end; first = next) {
        next = sort_group_end(first, end);
        const struct staged_change *last = record_of(next[-1].key);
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

PREFETCHER void prefetch_occurrence(const struct merge_input *input,
                                    const struct sort_item *occurrence)
{
    __builtin_prefetch(&input->starts.items[occurrence->number + 1]);
    prefetch(occurrence->key - 1, OCCURRENCE_BYTES_GUESS);
}

static void merge_entities(struct merge_input *input, struct block_merge *merge)
{
    sort_items *changes = &input->changes;
    struct sort_item *occurrence = input->entities.items, *end = occurrence + input->entities.count;
    struct key key = {0};
    while (occurrence < end) {
        struct slice entity = part_at(occurrence->key);
        uint32_t entity_at = (uint32_t)input->sorted_entities.size + 1;
        buffer_put(&input->sorted_entities, slice_of(entity.data - 1, 1 + entity.size));
        changes->count = 0;
        for (const struct sort_item *next = sort_group_end(occurrence, end); occurrence < next;
             occurrence++) {
            if (end - occurrence > PREFETCH_DISTANCE)
                prefetch_occurrence(input, occurrence + PREFETCH_DISTANCE);
            list_changes(input, occurrence);
        }
        sorter_sort(&input->sorter, changes->items, changes->count);
        key_begin(&key, ORDER_ENTITY);
        key_add_with_slack(&key, entity);
        struct sort_item *changes_end = changes->items + changes->count;
        for (struct sort_item *first = changes->items, *next; first < changes_end; first = next) {
            next = sort_group_end(first, changes_end);
            key.size = 1 + entity.size;
            merge_facts(input, merge, &key, entity_at, first, next);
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

static void merge_column(struct merge_input *input, struct block_merge *merge,
                         const struct attribute_column *column)
{
    const uint8_t *entities = input->sorted_entities.data;
    sorter_sort(&input->sorter, column->values, (size_t)(column->values_end - column->values));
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

bool merge_input_count(const struct merge_input *input, const struct store *store, MDB_txn *txn,
                       uint32_t database, struct edit_sink *sink)
{
    VECTOR_EACH (each, &input->columns) {
        const struct attribute_column *column = *each;
        uint64_t stored;
        if (!column->count_delta)
            continue;
        if (!blocks_count(store, txn, database, column->name, &stored))
            return false;
        entry_edit_count(sink, column->name, stored + (uint64_t)column->count_delta);
    }
    return true;
}

void merge_input_write(struct merge_input *input, const struct store *store,
                       struct writing *writing, uint32_t database)
{
    if (!input->change_count)
        return;
    sort_items order = {0};
    struct block_merge merge = {.store = store, .writing = writing, .database = database};
    INVARIANT(input->stream.size < UINT32_MAX);
    buffer_grow(&input->stream, KEY_SLACK_BYTES);
    sort_columns(input, &order);
    sort_entities(input);
    merge_entities(input, &merge);
    merge_finish(&merge);
    INVARIANT(input->sorted_entities.size < UINT32_MAX / PAYLOAD_FORMS);
    buffer_grow(&input->sorted_entities, KEY_SLACK_BYTES);
    VECTOR_EACH (item, &order)
        merge_column(input, &merge, input->columns.items[item->number]);
    merge_finish(&merge);
    VECTOR_FREE(&order);
}

void merge_input_clear(struct merge_input *input)
{
    input->stream.size = input->sorted_entities.size = input->change_count = 0;
    input->starts.count = input->columns.count = input->entities.count = 0;
    table_clear(&input->columns_by_name);
    arena_clear(&input->names);
}

void merge_input_free(struct merge_input *input)
{
    buffer_free(&input->stream);
    VECTOR_FREE(&input->starts);
    VECTOR_FREE(&input->columns);
    table_free(&input->columns_by_name);
    arena_free(&input->names);
    VECTOR_FREE(&input->entities);
    buffer_free(&input->sorted_entities);
    VECTOR_FREE(&input->changes);
    VECTOR_FREE(&input->values);
    sorter_free(&input->sorter);
    input->change_count = 0;
}
