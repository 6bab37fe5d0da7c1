#include "proto/json/commit.h"

#include <stdlib.h>

#include "base/value/json.h"
#include "base/value/value.h"
#include "proto/limits.h"
#include "proto/ops.h"
#include "proto/withhold.h"

#define INVALID(error, ...) FAIL(error, ERROR_COMMIT_INVALID, __VA_ARGS__)

struct op_syntax {
    const char *word;
    enum op_kind kind;
    uint8_t operands_min; /* An interval is not counted. */
    uint8_t operands_max;
    bool takes_interval;
    const char *operands;
};

static const struct op_syntax forms[] = {
    {"put", OP_PUT, 2, 2, true, "entity, {attribute: value, …}"},
    {"set", OP_PUT, 3, 3, true, "entity, attribute, value"},
    {"assert", OP_ASSERT, 3, 3, true, "entity, attribute, value"},
    {"retract", OP_RETRACT, 1, 3, true, "entity, and perhaps attribute, and perhaps value"},
    {"expect", OP_EXPECT, 3, 3, false, "entity, attribute, value or null"},
    {"invalidate", OP_INVALIDATE, 1, 1, false, "key"},
    {"withhold", OP_WITHHOLD, 2, 3, false,
     "target, \"loading\" or \"set_aside\", perhaps a reason"},
    {"release", OP_WITHHOLD, 1, 1, false, "target"},
    {"declare", OP_DECLARE, 2, 2, false, "namespace, a declaration or null"},
};
static const struct op_syntax *const put_form = &forms[0];

struct encoder {
    struct buffer *out;
    struct op_writer writer;
    struct op op;
    struct buffer parts; /* The op's entity, attribute and values, end to end. */
    size_t entity_end;
    size_t attribute_end;
};

static int read_end(json_t *interval, const char *key, int64_t *end, struct error *error)
{
    json_t *json = json_object_get(interval, key);
    if (json_is_word(json, "now"))
        *end = INSTANT_OF_COMMIT;
    else if (json && !json_is_null(json) && json_to_instant(json, end, ERROR_COMMIT_INVALID, error))
        return error_locate(error, "%s", key);
    return 0;
}

static int read_interval(json_t *json, struct op *op, struct error *error)
{
    static const char *const keys[] = {"validFrom", "validTo", NULL};
    op->has_interval = true;
    op->from = INSTANT_PAST;
    op->to = INSTANT_NEVER;
    if (json_check_keys(json, keys, ERROR_COMMIT_INVALID, error) ||
        read_end(json, "validFrom", &op->from, error) || read_end(json, "validTo", &op->to, error))
        return (int)error->code;
    return 0;
}

/* NULL data stands for no attribute. */
static void begin_attribute(struct encoder *encoder, struct slice attribute)
{
    encoder->parts.size = encoder->entity_end;
    if (attribute.data)
        value_put_string(&encoder->parts, attribute);
    else
        buffer_put(&encoder->parts, value_null());
    encoder->attribute_end = encoder->parts.size;
}

static void finish_op(struct encoder *encoder)
{
    struct slice rest = buffer_slice(&encoder->parts);
    encoder->op.entity = slice_take(&rest, encoder->entity_end);
    encoder->op.attribute = slice_take(&rest, encoder->attribute_end - encoder->entity_end);
    encoder->op.values = rest;
    op_put(encoder->out, &encoder->writer, &encoder->op);
    encoder->op.continues = true;
}

static int add_value(struct encoder *encoder, json_t *value, struct error *error)
{
    return json_to_value(value, &encoder->parts, ERROR_COMMIT_INVALID, error);
}

static int add_values(struct encoder *encoder, json_t *values, struct error *error)
{
    if (!json_is_array(values))
        return json_is_null(values) ? 0 : add_value(encoder, values, error);
    for (size_t i = 0; i < json_array_size(values); i++)
        if (add_value(encoder, json_array_get(values, i), error))
            return (int)error->code;
    return 0;
}

static int encode_put(struct encoder *encoder, json_t *record, struct error *error)
{
    if (!json_is_object(record) || json_is_any_number(record))
        return INVALID(error, "put takes an object of attributes and their values");
    for (void *at = json_object_iter(record); at; at = json_object_iter_next(record, at)) {
        begin_attribute(encoder, slice_of(json_object_iter_key(at), json_object_iter_key_len(at)));
        if (add_values(encoder, json_object_iter_value(at), error))
            return error_locate(error, "%.100s", json_object_iter_key(at));
        finish_op(encoder);
        /* Each may repeat the entity, so a small document could otherwise fill all memory. */
        if (encoder->out->size > COMMIT_BYTES_MAX)
            return FAIL(error, ERROR_TOO_LARGE, "the commit is over the limit of %d bytes",
                        COMMIT_BYTES_MAX);
    }
    if (json_object_size(record) == 0) {
        /* Still one op, which changes no fact, so that errors number the later ones rightly. */
        encoder->op = (struct op){.kind = OP_NOTHING};
        begin_attribute(encoder, slice_of(NULL, 0));
        finish_op(encoder);
    }
    return 0;
}

/* Either may be absent. */
static int encode_fact(struct encoder *encoder, json_t *attribute, json_t *value,
                       struct error *error)
{
    if (attribute && !json_is_string(attribute))
        return INVALID(error, "an attribute must be a string");
    begin_attribute(encoder, json_text(attribute));
    bool has_value = value && !(json_is_null(value) && encoder->op.kind == OP_EXPECT);
    if (has_value && add_value(encoder, value, error))
        return (int)error->code;
    finish_op(encoder);
    return 0;
}

static int encode_declaration(struct encoder *encoder, const json_t *declaration,
                              struct error *error)
{
    if (!json_is_object(declaration) && !json_is_null(declaration))
        return INVALID(error, "a declaration must be an object, or null");
    begin_attribute(encoder, slice_of(NULL, 0));
    if (json_is_object(declaration)) {
        char *text = json_format(declaration);
        if (!text)
            return FAIL(error, ERROR_NO_MEMORY, "out of memory");
        value_put_string(&encoder->parts, slice_of_text(text));
        free(text);
    }
    finish_op(encoder);
    return 0;
}

static const struct op_syntax *find_form(json_t *word)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (json_is_word(word, forms[i].word))
            return &forms[i];
    return NULL;
}

/* Not an import's: those rest on a session of its own, and a gateway's is everyone's. */
static bool is_way_to_withhold(json_t *word)
{
    return json_is_word(word, withhold_words[WITHHOLD_LOADING]) ||
           json_is_word(word, withhold_words[WITHHOLD_SET_ASIDE]);
}

static int encode_op(struct encoder *encoder, json_t *json, struct error *error)
{
    const struct op_syntax *form = find_form(json_array_get(json, 0));
    if (!form)
        return INVALID(error,
                       "an op is an array that starts with \"assert\", \"set\", \"put\", "
                       "\"retract\", \"expect\", \"invalidate\", \"withhold\", \"release\" or "
                       "\"declare\"");
    encoder->op = (struct op){.kind = form->kind};
    size_t count = json_array_size(json) - 1;
    if (form->takes_interval && count > form->operands_min &&
        json_is_object(json_array_get(json, count)) &&
        !json_is_any_number(json_array_get(json, count)) &&
        read_interval(json_array_get(json, count--), &encoder->op, error))
        return (int)error->code;
    if (count < form->operands_min || count > form->operands_max ||
        (form->kind == OP_WITHHOLD && count > 1 && !is_way_to_withhold(json_array_get(json, 2))))
        return INVALID(error, "%s takes %s%s", form->word, form->operands,
                       form->takes_interval ? ", then perhaps an interval" : "");

    json_t *entity = json_array_get(json, 1);
    if (!json_is_string(entity))
        return INVALID(error, "%s must be a string",
                       form->kind == OP_INVALIDATE ? "a key" : "an entity");
    encoder->parts.size = 0;
    value_put_string(&encoder->parts, json_text(entity));
    encoder->entity_end = encoder->parts.size;
    if (form->kind == OP_DECLARE)
        return encode_declaration(encoder, json_array_get(json, 2), error);
    if (form == put_form)
        return encode_put(encoder, json_array_get(json, 2), error);
    return encode_fact(encoder, count >= 2 ? json_array_get(json, 2) : NULL,
                       count >= 3 ? json_array_get(json, 3) : NULL, error);
}

static int encode_commit(struct encoder *encoder, json_t *json, struct buffer *id,
                         struct error *error)
{
    static const char *const keys[] = {"ops", "id", NULL};
    if (json_check_keys(json, keys, ERROR_COMMIT_INVALID, error))
        return (int)error->code;
    json_t *ops = json_object_get(json, "ops");
    if (!json_is_array(ops))
        return INVALID(error, "a commit is an object whose \"ops\" is an array");
    json_t *key = json_object_get(json, "id");
    if (key && !json_is_null(key) && json_string_length(key) == 0)
        return INVALID(error, "id: must be a string that is not empty");
    buffer_put(id, json_text(key));
    for (size_t i = 0; i < json_array_size(ops); i++)
        if (encode_op(encoder, json_array_get(ops, i), error))
            return error_locate(error, "ops[%zu]", i);
    return 0;
}

int commit_from_json(struct slice text, struct buffer *ops, struct buffer *id, struct error *error)
{
    json_t *json = json_parse(text, ERROR_COMMIT_INVALID, error);
    if (!json)
        return (int)error->code;
    struct encoder encoder = {.out = ops};
    int code = encode_commit(&encoder, json, id, error);
    ops->failed |= encoder.parts.failed;
    buffer_free(&encoder.parts);
    json_decref(json);
    return code;
}

void receipt_put_json(struct buffer *out, uint64_t position, int64_t time, bool duplicate)
{
    buffer_put_text(out, "{\"position\":");
    json_put_integer(out, (int64_t)position);
    buffer_put_text(out, ",\"time\":");
    json_put_integer(out, time);
    buffer_put_text(out, duplicate ? ",\"duplicate\":true}" : "}");
}
