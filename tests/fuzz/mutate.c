#include "tests/fuzz/mutate.h"

#include "base/bytes.h"
#include "base/value/json.h"

struct mutation {
    const struct corpus *corpus;
    struct random *random;
};

typedef void mutator(const struct mutation *mutation, struct slice input, struct buffer *out);

static uint64_t pick_number(struct random *random, uint64_t near)
{
    const uint64_t numbers[] = {
        0,          1,         near + 1,   near - 1,   random_below(random, 16),        INT32_MAX,
        UINT32_MAX, INT64_MAX, 1ULL << 63, UINT64_MAX, 1ULL << random_below(random, 64)};
    return RANDOM_PICK(random, numbers);
}

static struct slice pick(const struct mutation *mutation, const slice_vector *from)
{
    return from->count ? from->items[random_below(mutation->random, from->count)]
                       : slice_of_text("");
}

static struct slice cut_some(struct random *random, struct slice *rest, size_t most)
{
    return slice_take(rest, random_below(random, (rest->size < most ? rest->size : most) + 1));
}

static void mutate_bytes(const struct mutation *mutation, struct slice input, struct buffer *out)
{
    struct random *random = mutation->random;
    struct slice donor = pick(mutation, &mutation->corpus->seeds);
    cut_some(random, &donor, SIZE_MAX);
    uint8_t number[8];
    buffer_put(out, cut_some(random, &input, SIZE_MAX));
    store_le64(number, pick_number(random, input.size ? input.data[0] : random_next(random)));
    if (random_chance(random, 50)) {
        buffer_put(out, slice_of(number, cut_some(random, &input, sizeof number).size));
    } else {
        const struct slice pieces[] = {pick(mutation, &mutation->corpus->words),
                                       cut_some(random, &donor, 32), slice_of(number, 1),
                                       slice_of(number, 0)};
        cut_some(random, &input, random_chance(random, 50) ? 8 : 0);
        buffer_put(out, RANDOM_PICK(random, pieces));
    }
    buffer_put(out, input);
}

/* Changes, drops or repeats one of the parts, and appends them all. Frees the vector. */
static void mutate_parts(const struct mutation *mutation, slice_vector *parts, mutator *change,
                         struct buffer *out)
{
    size_t chosen = random_below(mutation->random, parts->count ? parts->count : 1);
    size_t roll = random_below(mutation->random, 10);
    for (size_t i = 0; i < parts->count; i++) {
        if (i == chosen && roll == 0)
            buffer_put(out, pick(mutation, parts));
        if (i != chosen || roll == 0)
            buffer_put(out, parts->items[i]);
        else if (roll > 1)
            change(mutation, parts->items[i], out);
    }
    VECTOR_FREE(parts);
}

/* ---- JSON */

static void *pick_member(struct random *random, json_t *object)
{
    void *member = json_object_iter(object);
    for (size_t skips = random_below(random, json_object_size(object)); skips; skips--)
        member = json_object_iter_next(object, member);
    return member;
}

static json_t *pick_child(struct random *random, json_t *json)
{
    if (json_object_size(json))
        return json_object_iter_value(pick_member(random, json));
    return json_array_size(json) ? json_array_get(json, random_below(random, json_array_size(json)))
                                 : NULL;
}

static json_t *parse(struct slice text)
{
    struct error unused;
    return json_parse(text, ERROR_USAGE, &unused);
}

static json_t *parse_some_seed_line(const struct mutation *mutation)
{
    struct slice rest = pick(mutation, &mutation->corpus->seeds), line = rest;
    for (size_t count = 1; rest.size; count++) {
        struct slice next = cut_at(&rest, "\n");
        line = random_below(mutation->random, count) ? line : next;
    }
    return parse(line);
}

/* A word or a number; or a part, at about this depth, of this document or of a seed. */
static json_t *new_graft(const struct mutation *mutation, json_t *root, int depth)
{
    struct random *random = mutation->random;
    size_t roll = random_below(random, 10);
    if (roll == 0)
        return json_integer((json_int_t)pick_number(random, 0));
    if (roll < 3) {
        struct slice word = pick(mutation, &mutation->corpus->words);
        json_t *json = parse(word);
        return json ? json : json_stringn((const char *)word.data, word.size);
    }
    json_t *donor = roll < 7 ? json_incref(root) : parse_some_seed_line(mutation);
    json_t *part = donor;
    depth += random_chance(random, 25) ? (int)random_below(random, 3) - 1 : 0;
    for (json_t *child; depth > 0 && (child = pick_child(random, part)); depth--)
        part = child;
    json_t *graft = part ? json_deep_copy(part) : json_null();
    json_decref(donor);
    return graft;
}

static void graft_onto(const struct mutation *mutation, json_t *root)
{
    struct random *random = mutation->random;
    json_t *node = root;
    int depth = 1;
    for (json_t *child; (child = pick_child(random, node)) && pick_child(random, child) &&
                        random_chance(random, 85);
         depth++)
        node = child;
    size_t roll = random_below(random, 10);
    json_t *graft = new_graft(mutation, root, depth - (roll == 0 && json_is_object(node)));
    size_t index = random_below(random, json_array_size(node) + 1);
    if (json_is_array(node) && roll < 2)
        json_array_insert(node, index, graft);
    else if (json_is_array(node) && roll == 2)
        json_array_remove(node, index);
    else if (json_is_array(node))
        json_array_set(node, index, graft);
    else if (json_object_size(node) && roll == 0)
        json_object_update(node, graft);
    else if (json_object_size(node) && roll == 1)
        json_object_del(node, json_object_iter_key(pick_member(random, node)));
    else if (json_object_size(node))
        json_object_iter_set(node, pick_member(random, node), graft);
    json_decref(graft);
}

static void mutate_json(const struct mutation *mutation, struct slice input, struct buffer *out)
{
    json_t *root = parse(input);
    if (!root) {
        mutate_bytes(mutation, input, out);
        return;
    }
    graft_onto(mutation, root);
    char *text = json_format(root);
    buffer_put_text(out, text ? text : "");
    if (input.data[input.size - 1] == '\n')
        buffer_put_byte(out, '\n');
    free(text);
    json_decref(root);
}

/* ---- Protobuf, by its encoding alone */

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2 };

static bool take_varint(struct slice *rest, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; rest->size && shift < 64; shift += 7) {
        uint8_t byte = slice_take(rest, 1).data[0];
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static void put_varint(struct buffer *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buffer_put_byte(out, (uint8_t)(number | 0x80));
    buffer_put_byte(out, (uint8_t)number);
}

static bool skip_field(struct slice *rest)
{
    uint64_t tag, size = 8;
    if (!take_varint(rest, &tag) || tag < 8 || tag % 8 > WIRE_BYTES ||
        (tag % 8 != WIRE_FIXED64 && !take_varint(rest, &size)))
        return false;
    size = tag % 8 == WIRE_VARINT ? 0 : size;
    if (size > rest->size)
        return false;
    slice_take(rest, size);
    return true;
}

static mutator mutate_protobuf;

static void mutate_field(const struct mutation *mutation, struct slice field, struct buffer *out)
{
    struct random *random = mutation->random;
    uint64_t tag, number;
    take_varint(&field, &tag);
    put_varint(out, random_chance(random, 15) ? tag % 8 + 8 * (1 + random_below(random, 15)) : tag);
    if (tag % 8 == WIRE_FIXED64) {
        buffer_put_le64(out, pick_number(random, load_le64(field.data)));
        return;
    }
    take_varint(&field, &number);
    struct buffer inner = {0};
    if (tag % 8 == WIRE_BYTES)
        mutate_protobuf(mutation, field, &inner);
    put_varint(out, tag % 8 == WIRE_BYTES ? inner.size : pick_number(random, number));
    buffer_put(out, buffer_slice(&inner));
    buffer_free(&inner);
}

static void mutate_protobuf(const struct mutation *mutation, struct slice input, struct buffer *out)
{
    slice_vector fields = {0};
    struct slice rest = input;
    bool is_message = rest.size;
    for (const uint8_t *start; (start = rest.data, rest.size) && (is_message = skip_field(&rest));)
        VECTOR_PUSH(&fields, slice_of(start, (size_t)(rest.data - start)));
    if (!is_message) {
        mutate_json(mutation, input, out);
    } else if (random_chance(mutation->random, 10)) { /* A field that may have been absent. */
        buffer_put(out, input);
        put_varint(out, 8 * (1 + random_below(mutation->random, 15)) + WIRE_VARINT);
        put_varint(out, pick_number(mutation->random, 0));
    } else {
        mutate_parts(mutation, &fields, mutate_field, out);
    }
    VECTOR_FREE(&fields);
}

static void mutate_message(const struct mutation *mutation, struct slice input, struct buffer *out)
{
    size_t start = out->size;
    buffer_put(out, slice_take(&input, 4));
    mutate_protobuf(mutation, slice_take(&input, load_le32(out->data + start)), out);
    store_le32(out->data + start, (uint32_t)(out->size - start - 4));
    buffer_put(out, input);
}

/* With the empty ones that follow it. */
static struct slice cut_message(struct slice *rest)
{
    size_t size = 4 + (size_t)load_le32(rest->data);
    while (size + 4 <= rest->size && !load_le32(rest->data + size))
        size += 4;
    return slice_take(rest, size);
}

void mutate(const struct corpus *corpus, struct random *random, struct slice input,
            struct buffer *out)
{
    const struct mutation *mutation = &(struct mutation){corpus, random};
    slice_vector parts = {0};
    if (corpus->target->format == FORMAT_BYTES || random_chance(random, 10)) {
        mutate_bytes(mutation, input, out);
    } else if (corpus->target->format == FORMAT_JSON_LINES) {
        for (const uint8_t *start; (start = input.data, input.size);) {
            cut_at(&input, "\n");
            VECTOR_PUSH(&parts, slice_of(start, (size_t)(input.data - start)));
        }
        mutate_parts(mutation, &parts, mutate_json, out);
    } else {
        while (input.size >= 4 && load_le32(input.data) <= input.size - 4)
            VECTOR_PUSH(&parts, cut_message(&input));
        mutate_parts(mutation, &parts, mutate_message, out);
        buffer_put(out, input);
    }
}
