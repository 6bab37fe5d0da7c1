/* When a survey is held, and who gets its reports. */
#include "broker/router/state.h"

#define SURVEY_GAP (100 * MILLISECOND)  /* However many ask, they share surveys this far apart. */
#define ANSWER_TIME (250 * MILLISECOND) /* Over: that part's last answer stands. */
#define PUBLISH_INTERVAL SECOND

bool survey_run_command(struct router_core *core, struct connection *connection, uint32_t stream,
                        const json_t *command)
{
    const json_t *name = json_object_get(command, "command");
    bool wants_prometheus = json_is_word(name, "prometheus");
    if (json_is_word(name, "held-streams")) {
        tally_held_streams(core, connection,
                           (uint64_t)json_integer_value(json_object_get(command, "count")),
                           (uint64_t)json_integer_value(json_object_get(command, "refused")));
        outbox_put_answer(core, connection, stream, slice_of_text("{}"));
        return true;
    }
    if (!wants_prometheus && !json_is_word(name, "stats"))
        return false;
    connection->query_count++;
    VECTOR_PUSH(&core->metrics.inquiries,
                (struct inquiry){connection->handle, stream, wants_prometheus});
    return true;
}

void survey_take(struct respondent *respondent, const ProtobufCMessage *answer)
{
    respondent->is_asked = false;
    buffer_clear(&respondent->answer);
    frame_put(&respondent->answer, answer);
}

/* One that is silent is not asked again, so nothing piles up for it. */
static void ask(const struct router_core *core, struct respondent *respondent, struct buffer *frame,
                const ProtobufCMessage *question)
{
    if (respondent->is_asked)
        return;
    respondent->is_asked = true;
    respondent->asked_at = core->now;
    frame_put(frame, question);
}

static void begin(struct router_core *core)
{
    struct metrics *metrics = &core->metrics;
    metrics->is_surveying = true;
    metrics->began_at = core->now;
    metrics->inquiries_in_survey = metrics->inquiries.count;

    Wire__Survey survey = WIRE__SURVEY__INIT;
    Wire__ToJournal to_journal = WIRE__TO_JOURNAL__INIT;
    to_journal.kind_case = WIRE__TO_JOURNAL__KIND_SURVEY;
    to_journal.survey = &survey;
    ask(core, &metrics->journal, &core->journal_frame, &to_journal.base);
    Wire__ToWorker to_worker = WIRE__TO_WORKER__INIT;
    to_worker.kind_case = WIRE__TO_WORKER__KIND_SURVEY;
    to_worker.survey = &survey;
    VECTOR_EACH (worker, &core->workers)
        ask(core, &(*worker)->respondent, &(*worker)->frame, &to_worker.base);
}

static bool is_awaited(const struct router_core *core, const struct respondent *respondent)
{
    return respondent->is_asked && core->now < respondent->asked_at + ANSWER_TIME;
}

static bool awaits_answers(const struct router_core *core)
{
    VECTOR_EACH (worker, &core->workers)
        if (is_awaited(core, &(*worker)->respondent))
            return true;
    return is_awaited(core, &core->metrics.journal);
}

static void put_answer(struct buffer *out, const struct reports *reports, bool wants_prometheus)
{
    if (!wants_prometheus) {
        reports_put_json(out, reports->sections, SECTION_COUNT);
        return;
    }
    struct buffer text = {0};
    reports_put_prometheus(&text, reports);
    buffer_put_text(out, "{\"text\":");
    json_put_string(out, buffer_slice(&text));
    buffer_put_byte(out, '}');
    buffer_free(&text);
}

static void answer_inquiries(struct router_core *core)
{
    struct metrics *metrics = &core->metrics;
    struct buffer answers[2] = {0};
    size_t left = 0;
    VECTOR_EACH (inquiry, &metrics->inquiries) {
        struct connection *connection = handles_find(&core->connections, inquiry->connection);
        struct buffer *answer = &answers[inquiry->wants_prometheus];
        if (inquiry >= metrics->inquiries.items + metrics->inquiries_in_survey) {
            metrics->inquiries.items[left++] = *inquiry;
        } else if (connection) {
            if (!answer->size)
                put_answer(answer, &metrics->reports, inquiry->wants_prometheus);
            connection->query_count--;
            outbox_put_answer(core, connection, inquiry->stream, buffer_slice(answer));
        }
    }
    metrics->inquiries.count = left;
    buffer_free(&answers[0]);
    buffer_free(&answers[1]);
}

static void finish(struct router_core *core)
{
    struct metrics *metrics = &core->metrics;
    metrics->is_surveying = false;
    census_take(core);
    answer_inquiries(core);
    if (metrics->has_listeners && metrics->publish_at <= core->now) {
        metrics->has_news_for_listeners = true;
        metrics->publish_at = metrics->began_at + PUBLISH_INTERVAL;
    }
}

void survey_turn(struct router_core *core)
{
    struct metrics *metrics = &core->metrics;
    if (!metrics->has_started) {
        metrics->has_started = true;
        metrics->started_at = metrics->counted_at = core->now;
    }
    if (metrics->is_surveying && !awaits_answers(core))
        finish(core);
    if (!metrics->is_surveying && (metrics->inquiries.count || metrics->has_listeners)) {
        int64_t due = metrics->began_at + SURVEY_GAP;
        if (!metrics->inquiries.count && metrics->publish_at > due)
            due = metrics->publish_at;
        if (due <= core->now)
            begin(core);
        else
            wake_by(core, due);
    }
    if (metrics->is_surveying)
        wake_by(core, metrics->began_at + ANSWER_TIME);
}

void router_core_set_listeners(struct router_core *core, bool has_listeners)
{
    core->metrics.has_listeners = has_listeners;
}

const struct reports *router_core_take_reports(struct router_core *core)
{
    bool has_news = core->metrics.has_news_for_listeners;
    core->metrics.has_news_for_listeners = false;
    return has_news ? &core->metrics.reports : NULL;
}

void survey_free(struct router_core *core)
{
    struct metrics *metrics = &core->metrics;
    TABLE_EACH (struct account, account, &metrics->accounts)
        free(account);
    table_free(&metrics->accounts);
    VECTOR_FREE(&metrics->by_database);
    VECTOR_FREE(&metrics->inquiries);
    buffer_free(&metrics->journal.answer);
    arena_free(&metrics->reports.arena);
}
