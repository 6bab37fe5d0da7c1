#include "client-lib/events/shape.h"

#include "base/value/value.h"
#include "client-lib/common/errors.h"
#include "proto/frame.h"

static bool are_text(const ProtobufCBinaryData *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!text_is_utf8(slice_of_wire(names[i])))
            return false;
    return true;
}

static bool is_sound(const Wire__Shape *wire)
{
    for (size_t i = 0; i < wire->n_order_by; i++)
        if (wire->order_by[i]->column >= wire->n_columns)
            return false;
    return are_text(wire->columns, wire->n_columns) && are_text(wire->read_set, wire->n_read_set);
}

static ProtobufCBinaryData *copy_names(const ProtobufCBinaryData *names, size_t count,
                                       struct arena *arena)
{
    ProtobufCBinaryData *copies = arena_alloc(arena, count * sizeof *copies);
    for (size_t i = 0; copies && i < count; i++) {
        copies[i] = (ProtobufCBinaryData){names[i].len, arena_new(arena, names[i].len + 1)};
        if (!copies[i].data)
            return NULL;
        if (names[i].len)
            memcpy(copies[i].data, names[i].data, names[i].len);
    }
    return copies;
}

Wire__Shape *shape_copy(const Wire__Shape *wire, struct arena *arena)
{
    Wire__Shape *copy = arena_new(arena, sizeof *copy);
    Wire__Shape__Order *orders = arena_new(arena, wire->n_order_by * sizeof *orders);
    if (!copy || !orders)
        return NULL;
    wire__shape__init(copy);
    copy->n_columns = wire->n_columns;
    copy->columns = copy_names(wire->columns, wire->n_columns, arena);
    copy->n_read_set = wire->n_read_set;
    copy->read_set = copy_names(wire->read_set, wire->n_read_set, arena);
    copy->n_order_by = wire->n_order_by;
    copy->order_by = arena_alloc(arena, wire->n_order_by * sizeof(Wire__Shape__Order *));
    if (!copy->columns || !copy->read_set || !copy->order_by)
        return NULL;
    for (size_t i = 0; i < wire->n_order_by; i++) {
        wire__shape__order__init(&orders[i]);
        orders[i].column = wire->order_by[i]->column;
        orders[i].descending = wire->order_by[i]->descending;
        copy->order_by[i] = &orders[i];
    }
    return copy;
}

static struct checked_shape *add(struct table *shapes, const Wire__Shape *wire, struct slice packed)
{
    struct arena arena = {0};
    struct checked_shape *shape = arena_new(&arena, sizeof *shape);
    if (!shape)
        return NULL;
    shape->packed = arena_copy(&arena, packed);
    shape->wire = shape_copy(wire, &arena);
    shape->arena = arena;
    if (shape->packed.data && shape->wire && table_insert(shapes, shape))
        return shape;
    arena_free(&arena);
    return NULL;
}

int shape_acquire(struct table *shapes, const Wire__Shape *wire, struct checked_shape **shape,
                  struct error *error)
{
    if (!wire || !is_sound(wire))
        return error_protocol(error, "malformed columns");
    struct buffer packed = {0};
    frame_put(&packed, &wire->base);
    *shape = packed.failed ? NULL : table_find(shapes, buffer_slice(&packed));
    if (!*shape && !packed.failed)
        *shape = add(shapes, wire, buffer_slice(&packed));
    buffer_free(&packed);
    if (!*shape)
        return error_no_memory(error);
    (*shape)->users++;
    return 0;
}

void shape_release(struct table *shapes, struct checked_shape *shape)
{
    if (!shape || --shape->users > 0)
        return;
    table_remove(shapes, shape->packed);
    struct arena arena = shape->arena;
    arena_free(&arena);
}
