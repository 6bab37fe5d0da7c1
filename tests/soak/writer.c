/* Each commit expects the count that the one before it set, so one that is lost or applied twice
 * makes a conflict. Tasks come under new names and go, so that nothing may be kept for each. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/system/clock.h"
#include "tests/soak/soak.h"

enum { LIVE_TASKS = 300, PENDING_MAX = 100, BURST_MAX = 4, INTERVAL_MS_MAX = 2000 };

static struct writer {
    freshet_client *client;
    uint64_t count; /* Of commits sent. */
    uint64_t tasks; /* The number of the newest. */
    uint64_t head;
} writers[TENANT_COUNT];

struct sent {
    struct writer *writer;
    struct buffer json;
    bool has_id;
    uint64_t position; /* Once it is known. */
};

static void put_edit(struct writer *writer, struct buffer *out)
{
    uint64_t task = writer->tasks - random_below(&dice, LIVE_TASKS);
    int64_t from = clock_wall_ms() + (int64_t)random_below(&dice, INTERVAL_MS_MAX);
    switch (random_below(&dice, 5)) {
    case 0:
        task = ++writer->tasks;
        buffer_printf(out,
                      "['retract','task:%" PRIu64 "'],['put','task:%" PRIu64
                      "',{'board':%zu,'priority':%zu,'title':'Task %" PRIu64 "'}]",
                      task - LIVE_TASKS, task, random_below(&dice, BOARD_COUNT),
                      random_below(&dice, PRIORITY_COUNT), task);
        break;
    case 1:
        buffer_printf(out, "['set','task:%" PRIu64 "','priority',%zu]", task,
                      random_below(&dice, PRIORITY_COUNT));
        break;
    case 2:
        buffer_printf(out, "['put','task:%" PRIu64 "',{'done':%s}]", task,
                      random_chance(&dice, 50) ? "true" : "null");
        break;
    case 3:
        buffer_printf(out, "['set','task:%" PRIu64 "','after','task:%" PRIu64 "']", task,
                      writer->tasks - random_below(&dice, LIVE_TASKS));
        break;
    default:
        buffer_printf(out,
                      "['assert','task:%" PRIu64 "','urgent',true,{'validFrom':%" PRId64
                      ",'validTo':%" PRId64 "}]",
                      task, from, from + 1 + (int64_t)random_below(&dice, INTERVAL_MS_MAX));
    }
}

static void send_commit(struct sent *sent);

static void on_receipt(void *context, const freshet_receipt *receipt, const freshet_error *refusal)
{
    struct sent *sent = context;
    if (refusal)
        die("%s was refused: %s", buffer_text(&sent->json), refusal->message);
    if (sent->position) {
        REQUIRE(receipt->duplicate && receipt->position == sent->position);
        tally.repeats++;
    } else {
        REQUIRE(receipt->position > sent->writer->head);
        sent->position = sent->writer->head = receipt->position;
        tally.commits++;
        if (sent->has_id && random_chance(&dice, 5)) {
            send_commit(sent);
            return;
        }
    }
    buffer_free(&sent->json);
    free(sent);
}

static void send_commit(struct sent *sent)
{
    freshet_commit *commit = freshet_commit_new();
    freshet_commit_parse(commit, buffer_text(&sent->json));
    REQUIRE(!freshet_transact_async(sent->writer->client, commit, on_receipt, sent, NULL));
    freshet_commit_free(commit);
}

static void commit_next(struct writer *writer)
{
    struct sent *sent = memory_new(sizeof *sent);
    *sent = (struct sent){.writer = writer, .has_id = random_chance(&dice, 50)};
    struct buffer *out = &sent->json;
    buffer_put_byte(out, '{');
    if (sent->has_id)
        buffer_printf(out, "'id':'commit-%" PRIu64 "',", writer->count);
    buffer_printf(
        out, "'ops':[['expect','writer','count',%" PRIu64 "],['set','writer','count',%" PRIu64 "],",
        writer->count, writer->count + 1);
    writer->count++;
    put_edit(writer, out);
    buffer_put_text(out, "]}");
    for (size_t i = 0; i < out->size; i++)
        if (out->data[i] == '\'')
            out->data[i] = '"';
    send_commit(sent);
}

void writers_start(void)
{
    for (size_t i = 0; i < TENANT_COUNT; i++) {
        writers[i].tasks = LIVE_TASKS;
        writers[i].client = cluster_connect(i, (freshet_options){0});
        REQUIRE(!freshet_transact_json(
            writers[i].client, JSON({"ops" : [[ "set", "writer", "count", 0 ]]}), NULL, NULL));
    }
}

void writers_turn(bool may_commit)
{
    for (struct writer *writer = writers; writer < writers + TENANT_COUNT; writer++) {
        if (may_commit && freshet_pending(writer->client) < PENDING_MAX)
            for (size_t left = random_below(&dice, BURST_MAX + 1); left > 0; left--)
                commit_next(writer);
        freshet_error error;
        if (freshet_process(writer->client, 0, &error))
            die("a writer has ended: %s", error.message);
    }
}

bool writers_are_idle(void)
{
    for (size_t i = 0; i < TENANT_COUNT; i++)
        if (freshet_pending(writers[i].client))
            return false;
    return true;
}

uint64_t writer_head(size_t tenant)
{
    return writers[tenant].head;
}
