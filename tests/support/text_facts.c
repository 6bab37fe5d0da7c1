#include "tests/support/text_facts.h"

#include <inttypes.h>

#include "base/invariant.h"
#include "base/memory.h"
#include "base/value/value.h"
#include "tests/support/scratch.h"

struct slice text_value(const char *text)
{
    struct buffer value = {0};
    value_put_string(&value, slice_of_text(text));
    return slice_of(scratch_keep(value.data, free), value.size);
}

static int64_t parse_end(const char *text, int64_t open_end)
{
    if (!*text || *text == '.')
        return open_end;
    return *text == 'n' ? INSTANT_OF_COMMIT : strtoll(text, NULL, 10);
}

static void put_op(struct buffer *out, char *text)
{
    static const char *const kinds[] = {"", "assert", "put", "retract", "expect", "invalidate"};
    const char *word = strtok_r(text, " ", &text);
    struct op op = {.kind = OP_ASSERT};
    while (strcmp(kinds[op.kind], word) != 0)
        INVARIANT(++op.kind < COUNT_OF(kinds));
    struct buffer parts = {0};
    while ((word = strtok_r(NULL, " ", &text))) {
        op.has_interval = *word == '@';
        if (op.has_interval) {
            op.from = parse_end(word + 1, INSTANT_PAST);
            op.to = parse_end(strstr(word, "..") + 2, INSTANT_NEVER);
        } else {
            value_put_string(&parts, slice_of_text(word));
        }
    }
    INVARIANT(parts.data);
    op.values = buffer_slice(&parts);
    op.entity = value_take(&op.values);
    op.attribute = op.values.size ? value_take(&op.values) : value_null();
    op_put(out, &(struct op_writer){0}, &op);
    buffer_free(&parts);
}

void text_put_ops(struct buffer *out, const char *text)
{
    char *copy = memory_copy(text, strlen(text)), *rest = NULL;
    for (char *op = strtok_r(copy, ";", &rest); op; op = strtok_r(NULL, ";", &rest))
        put_op(out, op);
    free(copy);
}

const char *text_commit(struct journal_fixture *fixture, const char *ops)
{
    struct buffer encoded = {0};
    text_put_ops(&encoded, ops);
    struct error error;
    int code = journal_fixture_commit(fixture, buffer_slice(&encoded), fixture->now, &error);
    buffer_free(&encoded);
    return code ? scratch_printf("%s: %s", error_name(error.code), error.message) : "ok";
}

typedef VECTOR(const char *) texts;

static const char *end_text(int64_t instant)
{
    return instant == INSTANT_PAST || instant == INSTANT_NEVER
               ? ""
               : scratch_printf("%" PRId64, instant);
}

static bool describe(void *context, const struct fact *fact)
{
    const char *text = scratch_printf("%s=%s", fact->attribute.data + 1, fact->value.data + 1);
    for (size_t i = 0; fact->spans.size > 1 && i < spans_count(fact->spans); i++)
        text = scratch_printf("%s@%s..%s", text, end_text(spans_get(fact->spans, i).from),
                              end_text(spans_get(fact->spans, i).to));
    VECTOR_PUSH((texts *)context, text);
    return true;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *text_entity_at(struct journal_fixture *fixture, const char *entity, uint64_t position)
{
    struct read_context *reading = read_context_new(fixture->store);
    struct reader *reader = reader_new(reading, fixture->database);
    struct buffer name = {0};
    value_put_string(&name, slice_of_text(entity));
    struct error error;
    struct slice any = {0};
    texts facts = {0};
    if (!reader_seek(reader, position, &error))
        reader_scan_entity(reader, buffer_slice(&name), any, any, describe, &facts);
    if (facts.count)
        qsort(facts.items, facts.count, sizeof *facts.items, compare_texts);
    const char *text = reader_check(reader, &error) ? error_name(error.code) : "";
    VECTOR_EACH (fact, &facts)
        text = scratch_printf("%s%s%s", text, *text ? " " : "", *fact);
    VECTOR_FREE(&facts);
    buffer_free(&name);
    reader_destroy(&reader);
    read_context_destroy(&reading);
    return text;
}

const char *text_entity(struct journal_fixture *fixture, const char *entity)
{
    return text_entity_at(fixture, entity, fixture->position);
}
