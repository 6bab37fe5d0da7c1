#include "tests/query/bind/bound.h"

#include "proto/frame.h"
#include "query/functions/list.h"
#include "query/ir/print.h"

struct query_source caller;
struct error refusal;

void set_policies(const char *array)
{
    caller.policies = slice_of_text(double_quoted(array));
}

static void release(void *query)
{
    query_release(&(struct query *){query});
}

struct query *try_bind(const char *query)
{
    Wire__Request request = WIRE__REQUEST__INIT;
    struct query_source source = caller;
    struct query *result;
    request.query = wire_bytes(slice_of_text(double_quoted(query)));
    source.request = &request;
    return query_parse(&source, &result, &refusal) ? NULL : scratch_keep(result, release);
}

struct query *bound(const char *query)
{
    struct query *result = try_bind(query);
    cr_assert_not_null(result, "%s\nfor %s", refusal.message, query);
    return result;
}

void expect_refusal(const char *query, const char *part_of_message)
{
    cr_assert_null(try_bind(query), "it took %s", query);
    cr_expect(strstr(refusal.message, part_of_message), "%s\nfor %s", refusal.message, query);
}

static const char *take_text(struct buffer *out)
{
    char *text = scratch_printf("%s", buffer_text(out));
    buffer_free(out);
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = '\'';
    return text;
}

const char *where_of(const struct query *query)
{
    struct buffer out = {0};
    for (size_t i = 0; i < query->where.count; i++)
        print_clause(&(struct printer){&out, query, false}, query->where.clauses[i]);
    for (size_t i = 0; i < query->having.count; i++)
        print_clause(&(struct printer){&out, query, false}, query->having.clauses[i]);
    return take_text(&out);
}

const char *names_of(const struct query *query, struct slot_set slots)
{
    struct slice names[SLOTS_MAX];
    size_t count = 0;
    for (size_t slot = 0; slot < query->slot_count; slot++)
        if (slots_has(&slots, slot) && query->slots[slot].name.size)
            names[count++] = query->slots[slot].name;
    qsort(names, count, sizeof *names, slice_order);
    struct buffer out = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&out, "%.*s ", QUOTED(names[i]));
    return take_text(&out);
}
