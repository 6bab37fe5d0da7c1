#include "broker/journal/draft/withhold.h"

#include "proto/limits.h"

/* One target's ops, as they are gathered. */
struct expansion {
    struct withhold_ops *out;
    struct slice entity;
    struct arena *arena;
};

static const struct slice NO_VALUE = {0};

static void add(const struct expansion *expansion, enum op_kind kind, struct slice attribute,
                struct slice value)
{
    expansion->out->ops[expansion->out->count++] = (struct op){.kind = kind,
                                                               .from = INSTANT_PAST,
                                                               .to = INSTANT_NEVER,
                                                               .entity = expansion->entity,
                                                               .attribute = attribute,
                                                               .values = value};
}

/* Adds the target to the list of those that are withheld, or takes it out. */
static void list(const struct expansion *expansion, enum op_kind kind)
{
    const struct expansion of_list = {expansion->out, WITHHELD_LIST, expansion->arena};
    add(&of_list, kind, ATTRIBUTE_LISTS_WITHHELD, expansion->entity);
}

/* Encodes the two pieces as one string. */
static struct slice string_of(struct arena *arena, struct slice first, struct slice second)
{
    struct buffer text = {0}, value = {0};
    buffer_put(&text, first);
    buffer_put(&text, second);
    value_put_string(&value, buffer_slice(&text));
    struct slice copy = arena_copy(arena, buffer_slice(&value));
    buffer_free(&text);
    buffer_free(&value);
    return copy;
}

static struct slice integer_of(struct arena *arena, uint64_t integer)
{
    return value_integer(arena_alloc(arena, VALUE_NUMBER_BYTES), (int64_t)integer);
}

static void mark(const struct expansion *expansion, uint8_t state, struct slice reason)
{
    if (reason.size > WITHHELD_REASON_BYTES_MAX) {
        reason.size = WITHHELD_REASON_BYTES_MAX;
        while (!text_is_utf8(reason))
            reason.size--;
    }
    list(expansion, OP_ASSERT);
    add(expansion, OP_PUT, ATTRIBUTE_WITHHELD,
        string_of(expansion->arena, slice_of(&state, 1), reason));
}

void withhold_ops_of(enum withhold_action action, struct slice entity, struct slice reason,
                     struct commit_origin origin, struct arena *arena, struct withhold_ops *ops)
{
    *ops = (struct withhold_ops){.action = action,
                                 .conflict = "an import holds it, or is being undone"};
    const struct expansion expansion = {ops, entity, arena};
    struct slice importer = string_of(arena, slice_of(origin.session, SESSION_BYTES), NO_VALUE);
    if (action == WITHHOLD_RELEASE) {
        list(&expansion, OP_RETRACT);
        add(&expansion, OP_RETRACT, ATTRIBUTE_WITHHELD, NO_VALUE);
        add(&expansion, OP_RETRACT, ATTRIBUTE_IMPORTER, NO_VALUE);
        add(&expansion, OP_RETRACT, ATTRIBUTE_IMPORT_START, NO_VALUE);
        add(&expansion, OP_RETRACT, ATTRIBUTE_UNDO_FROM, NO_VALUE);
    } else if (action == WITHHOLD_LOADING || action == WITHHOLD_SET_ASIDE) {
        add(&expansion, OP_EXPECT, ATTRIBUTE_IMPORTER, NO_VALUE);
        mark(&expansion, action == WITHHOLD_LOADING ? WITHHELD_LOADING : WITHHELD_SET_ASIDE,
             reason);
    } else if (action == WITHHOLD_IMPORTING) {
        ops->conflict = "it is withheld already, by another import or a follower";
        add(&expansion, OP_EXPECT, ATTRIBUTE_WITHHELD, NO_VALUE);
        add(&expansion, OP_PUT, ATTRIBUTE_IMPORTER, importer);
        add(&expansion, OP_PUT, ATTRIBUTE_IMPORT_START, integer_of(arena, origin.position));
        mark(&expansion, WITHHELD_LOADING, reason);
    } else {
        ops->conflict = "this import was given up, and what it had committed is undone";
        add(&expansion, OP_EXPECT, ATTRIBUTE_IMPORTER, importer);
        add(&expansion, OP_EXPECT, ATTRIBUTE_UNDO_FROM, NO_VALUE);
        if (action == WITHHOLD_IMPORT_ABANDONED)
            add(&expansion, OP_PUT, ATTRIBUTE_UNDO_FROM, integer_of(arena, origin.position));
    }
}

static struct slice text_of(struct slice value, struct arena *arena)
{
    struct buffer scratch = {0};
    bool is_text = value.size && value_tag(value) == VALUE_STRING;
    struct slice text = is_text ? arena_copy(arena, value_text(value, &scratch)) : NO_VALUE;
    buffer_free(&scratch);
    return text;
}

static bool find_action(struct slice word, enum withhold_action *action)
{
    for (*action = WITHHOLD_LOADING; *action < WITHHOLD_ACTION_COUNT; ++*action)
        if (slice_equal(word, slice_of_text(withhold_words[*action])))
            return true;
    return false;
}

int withhold_expand(const struct op *op, struct commit_origin origin, struct arena *arena,
                    struct withhold_ops *expanded, struct error *error)
{
    enum withhold_action action = WITHHOLD_RELEASE;
    struct slice target = text_of(op->entity, arena);
    if (!target.size)
        return FAIL(error, ERROR_COMMIT_INVALID, "expected a namespace or an attribute");
    if (target.size > WITHHELD_TARGET_BYTES_MAX)
        return FAIL(error, ERROR_TOO_LARGE, "a target of %zu bytes is over the limit of %d",
                    target.size, WITHHELD_TARGET_BYTES_MAX);
    if (value_tag(op->attribute) != VALUE_NULL &&
        !find_action(text_of(op->attribute, arena), &action))
        return FAIL(error, ERROR_COMMIT_INVALID, "that is no way to withhold");
    if (op->values.size && value_tag(op->values) != VALUE_STRING)
        return FAIL(error, ERROR_COMMIT_INVALID, "a reason must be a string");
    const uint8_t reserved = RESERVED_MARK;
    withhold_ops_of(action, string_of(arena, slice_of(&reserved, 1), target),
                    text_of(op->values, arena), origin, arena, expanded);
    return 0;
}
