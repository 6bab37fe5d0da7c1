#include "tests/support/journal_story.h"

#include <inttypes.h>
#include <stdio.h>

#include "proto/frame.h"

struct journal_fixture *fixture;

void story_begin(void)
{
    fixture = journal_fixture_new();
    fixture->now = 1000;
}

void story_end(void)
{
    journal_fixture_destroy(&fixture);
}

void story_send(uint64_t first_sequence, int64_t resent_after, const char *commits)
{
    struct arena arena = {0};
    VECTOR(Wire__Commit *) list = {0};
    char *rest = scratch_printf("%s", commits);
    for (char *text; (text = strtok_r(NULL, "|", &rest));) {
        Wire__Commit *commit = arena_alloc(&arena, sizeof *commit);
        wire__commit__init(commit);
        text += strspn(text, " ");
        const char *mark = strchr(text, '#');
        if (mark)
            commit->id = wire_bytes(slice_of(text, (size_t)(mark - text)));
        struct buffer ops = {0};
        text_put_ops(&ops, mark ? mark + 1 : text);
        commit->ops = wire_bytes(arena_copy(&arena, buffer_slice(&ops)));
        buffer_free(&ops);
        VECTOR_PUSH(&list, commit);
    }
    Wire__Commits message = WIRE__COMMITS__INIT;
    message.first_sequence = first_sequence;
    message.n_commits = list.count;
    message.commits = list.items;
    if (resent_after != NOT_RESENT) {
        message.history_case = WIRE__COMMITS__HISTORY_RESENT_AFTER;
        message.resent_after = (uint64_t)resent_after;
    }
    journal_fixture_send_commits(fixture, &message);
    VECTOR_FREE(&list);
    arena_free(&arena);
}

static void put_receipts(struct buffer *out, const Wire__Receipts *receipts)
{
    for (size_t i = 0, next = 0; i < receipts->n_positions; i++) {
        const Wire__Receipts__Exception *exception =
            next < receipts->n_exceptions && receipts->exceptions[next]->index == i
                ? receipts->exceptions[next++]
                : NULL;
        buffer_put_text(out, out->size ? " " : "");
        if (exception && exception->error)
            buffer_put_text(out, error_name((enum error_code)exception->error->code));
        else
            buffer_printf(out, "%" PRIu64 "@%" PRId64 "%s", receipts->positions[i],
                          receipts->times[i],
                          exception && exception->duplicate ? "(duplicate)" : "");
    }
}

const char *story_receipts(void)
{
    struct buffer out = {0};
    for (struct slice rest = buffer_slice(&fixture->effects.replies); rest.size;) {
        const Wire__FromJournal *reply =
            frame_take(&rest, &wire__from_journal__descriptor, &fixture->arena);
        if (reply->kind_case != WIRE__FROM_JOURNAL__KIND_WRITTEN)
            continue;
        if (reply->written->is_unknown)
            buffer_put_text(&out, out.size ? " unknown" : "unknown");
        else
            put_receipts(&out, reply->written->receipts);
    }
    const char *text = buffer_text(&out);
    scratch_keep(out.data, free);
    return text;
}

const char *story_write(uint64_t first_sequence, int64_t resent_after, const char *commits)
{
    story_send(first_sequence, resent_after, commits);
    journal_fixture_run(fixture);
    return story_receipts();
}

const Wire__TaskDone *story_task(Wire__Task__Kind kind, const char *tenant, const char *name,
                                 Wire__Ceilings *ceilings)
{
    Wire__Task task = WIRE__TASK__INIT;
    task.kind = kind;
    task.tenant = wire_bytes(slice_of_text(tenant));
    task.database = task.path = wire_bytes(slice_of_text(name));
    task.ceilings = ceilings;
    Wire__ToJournal request = WIRE__TO_JOURNAL__INIT;
    request.kind_case = WIRE__TO_JOURNAL__KIND_TASK;
    request.task = &task;
    journal_fixture_send(fixture, &request);
    return journal_fixture_run(fixture)->task_done;
}

const char *story_commit_many(const char *format, int count)
{
    struct buffer text = {0};
    for (int i = 0; i < count; i++) {
        buffer_printf(&text, format, i, i);
        buffer_put_byte(&text, ';');
    }
    const char *outcome = text_commit(fixture, buffer_text(&text));
    buffer_free(&text);
    return outcome;
}
