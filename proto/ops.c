#include "proto/ops.h"

#include "base/bytes.h"
#include "base/value.h"
#include "proto/limits.h"

enum { HAS_INTERVAL = 1, CONTINUES = 2, INTERVAL_BYTES = 16, END_OF_VALUES = 0x00 };

void op_put(struct buffer *out, const struct op *op)
{
    buffer_put_byte(out, (uint8_t)op->kind);
    buffer_put_byte(out, (op->has_interval ? HAS_INTERVAL : 0) | (op->continues ? CONTINUES : 0));
    if (op->has_interval) {
        buffer_put_le64(out, (uint64_t)op->from);
        buffer_put_le64(out, (uint64_t)op->to);
    }
    buffer_put(out, op->entity);
    buffer_put(out, op->attribute);
    buffer_put(out, op->values);
    buffer_put_byte(out, END_OF_VALUES);
}

static int malformed(struct error *error)
{
    return FAIL(error, ERROR_COMMIT_INVALID, "the op is malformed, or its text is not UTF-8");
}

static inline int take_value(struct slice *rest, struct slice *value, const char *role, size_t limit,
                      struct error *error)
{
    if (!value_take_checked(rest, value))
        return malformed(error);
    if (value->size <= limit)
        return 0;
    struct buffer scratch = {0};
    size_t size = value_text(*value, &scratch).size;
    buffer_free(&scratch);
    if (size > limit)
        return FAIL(error, ERROR_TOO_LARGE, "%s of %zu bytes is over the limit of %zu", role, size,
                    limit);
    return 0;
}

static bool is_end(int64_t instant, int64_t open_end)
{
    return instant == open_end || instant == INSTANT_OF_COMMIT ||
           (instant >= -INSTANT_MAX && instant <= INSTANT_MAX);
}

static inline bool take_header(struct slice *rest, struct op *op)
{
    if (rest->size < 2 || rest->data[1] > (HAS_INTERVAL | CONTINUES))
        return false;
    const uint8_t *header = slice_take(rest, 2).data;
    *op = (struct op){.kind = (enum op_kind)header[0],
                      .continues = header[1] & CONTINUES,
                      .has_interval = header[1] & HAS_INTERVAL,
                      .from = INSTANT_PAST,
                      .to = INSTANT_NEVER};
    if (!op->has_interval)
        return true;
    if (rest->size < INTERVAL_BYTES)
        return false;
    op->from = (int64_t)load_le64(slice_take(rest, 8).data);
    op->to = (int64_t)load_le64(slice_take(rest, 8).data);
    return is_end(op->from, INSTANT_PAST) && is_end(op->to, INSTANT_NEVER);
}

static bool fits_its_kind(const struct op *op, size_t value_count)
{
    bool named = value_tag(op->attribute) == VALUE_STRING;
    bool unnamed = value_tag(op->attribute) == VALUE_NULL && value_count == 0;
    switch (op->kind) {
    case OP_ASSERT:
        return named && value_count == 1;
    case OP_PUT:
        return named;
    case OP_RETRACT:
        return unnamed || (named && value_count <= 1);
    case OP_EXPECT:
        return named && value_count <= 1 && !op->has_interval;
    case OP_INVALIDATE:
    case OP_NOTHING:
        return unnamed && !op->has_interval;
    }
    return false;
}

int op_take(struct slice *rest, struct op *op, struct error *error)
{
    if (!take_header(rest, op))
        return malformed(error);
    if (take_value(rest, &op->entity, "an entity", NAME_BYTES_MAX, error) ||
        take_value(rest, &op->attribute, "an attribute", NAME_BYTES_MAX, error))
        return (int)error->code;
    size_t count = 0;
    op->values = slice_of(rest->data, 0);
    for (struct slice value; rest->size && rest->data[0] != END_OF_VALUES; count++) {
        if (take_value(rest, &value, "a string", VALUE_TEXT_BYTES_MAX, error))
            return (int)error->code;
        if (value_tag(value) == VALUE_NULL)
            return malformed(error);
        op->values.size += value.size;
    }
    if (!rest->size || value_tag(op->entity) != VALUE_STRING || !fits_its_kind(op, count))
        return malformed(error);
    slice_take(rest, 1);
    return 0;
}

struct slice ops_first_entity(struct slice ops)
{
    struct op op;
    const uint8_t *end = take_header(&ops, &op) ? memchr(ops.data, 0, ops.size) : NULL;
    return slice_of(ops.data, end ? (size_t)(end - ops.data) + 1 : 0);
}
