/* `query` and `explain`: replies come in any order, and are printed in the order of the requests.
 */
#include "cli/pump.h"
#include "cli/show.h"

enum { OPEN_MAX = 64 }; /* Bounds the results that wait behind a slow one. */

typedef freshet_code ask_fn(freshet_client *, const char *, freshet_event_fn *, void *,
                            freshet_error *);

struct question {
    struct asker *asker;
    size_t line;
    bool is_answered;
    struct buffer reply;
};

struct asker {
    struct pump pump;
    ask_fn *ask;
    struct question ring[OPEN_MAX];
    size_t printed;
};

static void print_ready(struct asker *asker)
{
    struct pump *pump = &asker->pump;
    for (struct question *next; (next = &asker->ring[asker->printed % OPEN_MAX])->is_answered;) {
        if (pump->is_terminal && asker->printed)
            buffer_put_byte(&pump->out, '\n');
        buffer_put(&pump->out, buffer_slice(&next->reply));
        buffer_free(&next->reply);
        next->is_answered = false;
        asker->printed++;
        pump->open--;
        pump_spill(pump);
    }
}

static void on_reply(void *context, const freshet_event *event)
{
    struct question *question = context;
    struct pump *pump = &question->asker->pump;
    if (freshet_event_error(event)) {
        struct error error = pump_refusal(pump, freshet_event_error(event), question->line);
        show_error(&question->reply, &error, pump->is_terminal);
    } else {
        show_event(&question->reply, event, pump->is_terminal);
    }
    question->is_answered = true;
    print_ready(question->asker);
}

static freshet_code take(struct pump *pump, struct document document, freshet_error *error)
{
    struct asker *asker = (struct asker *)pump;
    struct question *question = &asker->ring[(asker->printed + pump->open) % OPEN_MAX];
    *question = (struct question){.asker = asker, .line = document.line};
    return asker->ask(pump->client, document.text, on_reply, question, error);
}

static int run(const struct invocation *invocation, ask_fn *ask)
{
    struct asker asker = {
        .pump = {.open_max = OPEN_MAX, .take = take, .warns = ask == freshet_query_async},
        .ask = ask};
    return pump_run(&asker.pump, invocation);
}

static int run_query(const struct invocation *invocation)
{
    return run(invocation, freshet_query_async);
}

static int run_explain(const struct invocation *invocation)
{
    return run(invocation, freshet_explain_async);
}

const struct command query_command = {
    .name = "query",
    .summary = "run queries once, and print their results",
    .operands = "[FILE]",
    .operands_max = 1,
    .details = PUMP_INPUT_HELP
    "\nA request is a query, or {\"query\": …} with any of \"bindings\", \"window\",\n"
    "\"validTime\", \"maxRows\" and \"at\" (a past position).\n",
    .examples = "  freshet query '{\"find\": [\"?title\"], \"where\": [[\"?task\", "
                "\":task/title\", \"?title\"]]}'\n"
                "  freshet query requests.jsonl | jq .rows\n",
    .connects = true,
    .run = run_query,
};

const struct command explain_command = {
    .name = "explain",
    .summary = "show how queries are evaluated and kept live",
    .operands = "[FILE]",
    .operands_max = 1,
    .details = PUMP_INPUT_HELP,
    .examples = "  freshet explain '{\"find\": [\"?title\"], \"where\": [[\"?task\", "
                "\":task/title\", \"?title\"]]}'\n",
    .connects = true,
    .run = run_explain,
};
