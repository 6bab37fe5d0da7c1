#include "query/ir/shape.h"

#include "base/value/value.h"
#include "proto/frame.h"

Wire__Shape query_shape(const struct query *query, struct arena *arena)
{
    Wire__Shape shape = WIRE__SHAPE__INIT;
    shape.columns = NEW_ARRAY(arena, ProtobufCBinaryData, query->find.count);
    for (; shape.n_columns < query->find.count; shape.n_columns++) {
        struct slice name = query->slots[query->find.items[shape.n_columns]].name;
        shape.columns[shape.n_columns] = wire_bytes(slice_of(name.data + 1, name.size - 1));
    }
    shape.order_by = NEW_ARRAY(arena, Wire__Shape__Order *, query->order.count);
    for (; shape.n_order_by < query->order.count; shape.n_order_by++) {
        Wire__Shape__Order *key = NEW_ARRAY(arena, Wire__Shape__Order, 1);
        wire__shape__order__init(key);
        key->column = (uint32_t)query->order.keys[shape.n_order_by].column;
        key->descending = query->order.keys[shape.n_order_by].descending;
        shape.order_by[shape.n_order_by] = key;
    }
    struct buffer scratch = {0};
    shape.read_set = NEW_ARRAY(arena, ProtobufCBinaryData, query->own_reads.count + 1);
    for (; shape.n_read_set < query->own_reads.count; shape.n_read_set++)
        shape.read_set[shape.n_read_set] = wire_bytes(
            arena_copy(arena, value_text(query->own_reads.attributes[shape.n_read_set], &scratch)));
    if (query->own_reads.has_any)
        shape.read_set[shape.n_read_set++] = wire_bytes(slice_of_text("*"));
    buffer_free(&scratch);
    return shape;
}
