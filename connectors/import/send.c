#include "connectors/import/send.h"

#include <poll.h>
#include <signal.h>

#include "base/system/clock.h"
#include "client-lib/common/errors.h"
#include "connectors/common/progress.h"
#include "connectors/import/declaration.h"
#include "connectors/import/facts.h"
#include "proto/declaration.h"

enum {
    ONE_COMMIT_BYTES = 4 << 20, /* As the check reckons ops, which is generously. */
    /* Large enough to share a sync among many rows, small enough not to hold up other writers. */
    PART_BYTES = 128 << 10,
    PARTS_IN_FLIGHT = 16,
    TURN_WAIT_MS = 10 * 60 * 1000, /* For whoever else withholds the namespace. Over: refused. */
    TURN_RETRY_MS = 250,
};

/* One commit, and its answer. */
struct import_part {
    freshet_commit *commit;
    uint64_t rows;
    bool is_cleanup; /* It is wanted even after a failure. */
    bool awaits_answer;
    uint64_t position;
    freshet_error refusal;
};

struct sender {
    freshet_client *client;
    struct checked_file *file;
    void (*say)(const char *message);
    struct fact_maker maker;
    char withheld[WITHHELD_TARGET_BYTES_MAX + 1]; /* The namespace, once it is. */
    struct error *error;                          /* The first failure. */
    bool failed;
};

static volatile sig_atomic_t is_interrupted;

static void interrupt(int signal_number)
{
    (void)signal_number;
    is_interrupted = true;
}

static void fail(struct sender *sender, const struct error *cause)
{
    if (!sender->failed)
        *sender->error = *cause;
    sender->failed = true;
}

static void fail_if_refused(struct sender *sender, const freshet_error *refusal)
{
    if (refusal->code) {
        struct error cause = error_import(refusal);
        fail(sender, &cause);
    }
}

static bool may_go_on(struct sender *sender)
{
    if (is_interrupted)
        fail(sender, &(struct error){.code = ERROR_UNAVAILABLE, .message = "interrupted"});
    return !sender->failed;
}

static void on_answer(void *context, const freshet_receipt *receipt, const freshet_error *refusal)
{
    struct import_part *part = context;
    part->awaits_answer = false;
    if (receipt)
        part->position = receipt->position;
    else
        part->refusal = *refusal;
}

static void submit(struct sender *sender, struct import_part *part)
{
    part->refusal.code = FRESHET_OK;
    part->awaits_answer =
        !freshet_transact_async(sender->client, part->commit, on_answer, part, &part->refusal);
    freshet_flush(sender->client);
}

static bool was_too_soon(const struct import_part *part)
{
    return part->refusal.code == FRESHET_BACKPRESSURE && strstr(part->refusal.ceiling, "rate");
}

/* No two rows touch the same fact at the same valid time, so a part that is sent again may land
 * after later ones. */
static void await_answer(struct sender *sender, struct import_part *part)
{
    while (part->awaits_answer || (was_too_soon(part) && (part->is_cleanup || may_go_on(sender)))) {
        if (part->awaits_answer) {
            freshet_process(sender->client, -1, NULL); /* If the client ends, that is the answer. */
        } else {
            poll(NULL, 0, (int)part->refusal.retry_after_ms);
            submit(sender, part);
        }
    }
}

static void transact(struct sender *sender, struct import_part *part)
{
    submit(sender, part);
    await_answer(sender, part);
}

static void begin(const struct sender *sender, struct import_part *part)
{
    *part = (struct import_part){.commit = part->commit};
    freshet_commit_clear(part->commit);
    if (*sender->withheld)
        freshet_commit_withhold(part->commit, sender->withheld, FRESHET_STILL_IMPORTING, NULL);
}

static void add_rows(struct sender *sender, struct import_part *part, size_t bytes)
{
    while (freshet_commit_size(part->commit) < bytes) {
        struct checked_row row;
        struct error cause;
        if (checked_file_take_row(sender->file, &row, &cause))
            fail(sender, &cause);
        if (!row.line || sender->failed)
            return;
        facts_add_row(&sender->maker, &row, part->commit);
        part->rows++;
    }
}

/* Waits for its turn: another import may be under way, or be about to be undone. */
static void withhold(struct sender *sender, struct import_part *part)
{
    const struct slice attribute = sender->file->columns.all.items[0]->attribute;
    const struct slice name = attribute_namespace(attribute);
    if (!name.size || name.data[0] == ':' ||
        name.size > strlen(sender->file->columns.options->entity)) {
        fail(sender,
             &(struct error){
                 .code = ERROR_USAGE,
                 .message =
                     "for a large file, --entity must not start with : or /, or end with \\"});
        return;
    }
    char target[sizeof sender->withheld] = "";
    slice_copy_to(target, name);
    freshet_commit_withhold(part->commit, target, FRESHET_IMPORTING, "a file is being imported");
    int64_t deadline = clock_steady_ms() + TURN_WAIT_MS;
    transact(sender, part);
    if (part->refusal.code == FRESHET_CONFLICT)
        sender->say("waiting for another import or load of this entity to end");
    while (part->refusal.code == FRESHET_CONFLICT && clock_steady_ms() < deadline &&
           may_go_on(sender)) {
        poll(NULL, 0, TURN_RETRY_MS);
        transact(sender, part);
    }
    fail_if_refused(sender, &part->refusal);
    if (!part->refusal.code)
        memcpy(sender->withheld, target, sizeof target);
}

static void send_parts(struct sender *sender)
{
    struct progress progress = progress_start("importing", sender->file->row_count);
    struct import_part ring[PARTS_IN_FLIGHT] = {0};
    for (size_t i = 0; i < COUNT_OF(ring); i++)
        ring[i].commit = freshet_commit_new();
    uint64_t rows_done = 0;
    /* After the last part, one more turn of the ring collects the answers. */
    for (size_t turn = 0, idle_turns = 0; idle_turns < COUNT_OF(ring); turn++) {
        struct import_part *part = &ring[turn % COUNT_OF(ring)];
        await_answer(sender, part);
        fail_if_refused(sender, &part->refusal);
        rows_done += part->rows;
        progress_update(&progress, rows_done, rows_done);
        begin(sender, part);
        if (!idle_turns && may_go_on(sender))
            add_rows(sender, part, PART_BYTES);
        if (part->rows)
            submit(sender, part);
        else
            idle_turns++;
    }
    progress_end(&progress);
    for (size_t i = 0; i < COUNT_OF(ring); i++)
        freshet_commit_free(ring[i].commit);
}

static void add_declaration(struct sender *sender, freshet_commit *commit)
{
    const char *name = sender->file->columns.options->entity;
    freshet_event *answer = NULL;
    freshet_error refusal;
    struct error cause;
    if (namespace_check(slice_of_text(name), ERROR_USAGE, &cause))
        return;
    if (freshet_declarations(sender->client, name, &answer, &refusal)) {
        fail_if_refused(sender, &refusal);
        return;
    }
    json_t *recorded =
        json_parse(slice_of_text(freshet_event_json(answer, NULL)), ERROR_PROTOCOL, &cause);
    char *text = declaration_of_file(
        sender->file, json_object_get(json_object_get(recorded, "declarations"), name));
    if (!recorded)
        fail(sender, &cause);
    else if (text)
        freshet_commit_declare(commit, name, text);
    free(text);
    json_decref(recorded);
    freshet_event_free(answer);
}

/* The commit at which the whole file takes effect. */
static void conclude(struct sender *sender, struct import_part *part, struct sent *sent)
{
    begin(sender, part);
    add_declaration(sender, part->commit);
    if (*sender->withheld)
        freshet_commit_release(part->commit, sender->withheld);
    else
        add_rows(sender, part, SIZE_MAX);
    if (!may_go_on(sender))
        return;
    transact(sender, part);
    fail_if_refused(sender, &part->refusal);
    *sent = (struct sent){sender->maker.rows, sender->maker.facts, part->position,
                          .may_be_applied = part->refusal.code == FRESHET_UNAVAILABLE ||
                                            part->refusal.code == FRESHET_TIMEOUT};
}

/* If this is lost too, the server does the same once it has not heard from us for a while. */
static void abandon(struct sender *sender, struct import_part *part)
{
    part->is_cleanup = true;
    freshet_commit_clear(part->commit);
    freshet_commit_withhold(part->commit, sender->withheld, FRESHET_IMPORT_ABANDONED, NULL);
    transact(sender, part);
}

int send_file(freshet_client *client, struct checked_file *file, void (*say)(const char *message),
              struct sent *sent, struct error *error)
{
    *sent = (struct sent){0};
    if (!file->row_count)
        return 0;
    struct sender sender = {
        .client = client, .file = file, .say = say, .maker.file = file, .error = error};
    struct import_part part = {.commit = freshet_commit_new()};
    if (file->ops_bytes > ONE_COMMIT_BYTES) {
        /* A second signal ends the process at once. */
        struct sigaction action = {.sa_handler = interrupt, .sa_flags = (int)SA_RESETHAND};
        sigaction(SIGINT, &action, NULL);
        sigaction(SIGTERM, &action, NULL);
        withhold(&sender, &part);
    }
    if (*sender.withheld)
        send_parts(&sender);
    if (may_go_on(&sender))
        conclude(&sender, &part, sent);
    if (sender.failed && *sender.withheld)
        abandon(&sender, &part);
    freshet_commit_free(part.commit);
    fact_maker_free(&sender.maker);
    return sender.failed ? (int)error->code : 0;
}
