#include "client-lib/outbox.h"

#include "base/memory.h"
#include "client-lib/message.h"
#include "proto/limits.h"

enum {
    BATCH_COMMITS = 256,
    BATCH_BYTES = 128 << 10,
    IDLE_BYTES_MAX = 16 << 20, /* An empty outbox keeps no more memory than this. */
};

static void pass(struct outbox_mark *mark, const struct queued_commit *commit)
{
    mark->index++;
    mark->offset += commit->ops_size + commit->id_size;
    mark->sequence += !commit->refusal;
}

/* Moves what is left to the front once half is answered, so each byte moves about once. */
static void compact(struct outbox *outbox)
{
    struct outbox_mark *first = &outbox->first;
    size_t count = outbox_count(outbox);
    size_t size = outbox_size(outbox);
    if (first->index == 0 || first->index * sizeof(struct queued_commit) + first->offset <
                                 count * sizeof(struct queued_commit) + size)
        return;
    memmove(outbox->commits.items, outbox->commits.items + first->index,
            count * sizeof(struct queued_commit));
    if (size)
        memmove(outbox->bytes.data, outbox->bytes.data + first->offset, size);
    outbox->commits.count = count;
    outbox->bytes.size = size;
    outbox->unsent.index -= first->index;
    outbox->unsent.offset -= first->offset;
    first->index = 0;
    first->offset = 0;
    if (count == 0 && outbox->bytes.capacity > IDLE_BYTES_MAX)
        buffer_free(&outbox->bytes);
}

static bool keep_bytes(struct outbox *outbox, const freshet_commit *commit,
                       struct queued_commit *queued)
{
    if (!buffer_grow(&outbox->bytes, commit->ops.size + commit->id.size))
        return false;
    buffer_put(&outbox->bytes, buffer_slice(&commit->ops));
    buffer_put(&outbox->bytes, buffer_slice(&commit->id));
    queued->ops_size = (uint32_t)commit->ops.size;
    queued->id_size = (uint32_t)commit->id.size;
    return true;
}

static bool keep_refusal(const struct error *refusal, struct queued_commit *queued)
{
    queued->refusal = memory_new(sizeof *queued->refusal);
    error_export(refusal, queued->refusal);
    return queued->refusal != NULL;
}

int outbox_add(struct outbox *outbox, const freshet_commit *commit, freshet_receipt_fn *callback,
               void *context, struct error *error)
{
    size_t size = outbox_size(outbox);
    if (outbox_count(outbox) >= OUTBOX_COMMITS_MAX || size >= OUTBOX_BYTES_MAX)
        return FAIL(error, ERROR_UNAVAILABLE,
                    "%zu commits (%zu bytes) already await their receipts; drain them first",
                    outbox_count(outbox), size);
    if (!VECTOR_RESERVE(&outbox->commits, outbox->commits.count + 1))
        return error_no_memory(error);
    struct queued_commit queued = {.callback = callback, .context = context};
    int code = commit_check(commit, error);
    if (code == ERROR_NO_MEMORY ||
        !(code ? keep_refusal(error, &queued) : keep_bytes(outbox, commit, &queued)))
        return error_no_memory(error);
    outbox->commits.items[outbox->commits.count++] = queued;
    return 0;
}

void outbox_forget(struct outbox *outbox, const void *context)
{
    for (size_t i = outbox->first.index; i < outbox->commits.count; i++)
        if (outbox->commits.items[i].context == context)
            outbox->commits.items[i].callback = NULL;
}

bool outbox_can_send(const struct outbox *outbox)
{
    if (outbox->unsent.index == outbox->commits.count)
        return false;
    uint64_t count = outbox->unsent.sequence - outbox->first.sequence;
    size_t size = outbox->unsent.offset - outbox->first.offset +
                  outbox->commits.items[outbox->unsent.index].ops_size;
    return count == 0 || (count < COMMITS_IN_FLIGHT_MAX && size <= COMMIT_BYTES_IN_FLIGHT_MAX);
}

bool outbox_has_full_batch(const struct outbox *outbox)
{
    return (outbox->commits.count - outbox->unsent.index >= BATCH_COMMITS ||
            outbox->bytes.size - outbox->unsent.offset >= BATCH_BYTES) &&
           outbox_can_send(outbox);
}

void outbox_put_batch(struct outbox *outbox, struct buffer *frame)
{
    Wire__Commit commits[BATCH_COMMITS];
    Wire__Commit *pointers[BATCH_COMMITS];
    Wire__Commits batch = WIRE__COMMITS__INIT;
    batch.first_sequence = outbox->unsent.sequence + 1;
    batch.commits = pointers;
    bool resent = batch.first_sequence <= outbox->ever_sent;
    size_t offset_end = outbox->unsent.offset + BATCH_BYTES;
    while (batch.n_commits < BATCH_COMMITS && outbox->unsent.offset < offset_end &&
           resent == (outbox->unsent.sequence < outbox->ever_sent) && outbox_can_send(outbox)) {
        struct queued_commit *queued = &outbox->commits.items[outbox->unsent.index];
        size_t offset = outbox->unsent.offset;
        pass(&outbox->unsent, queued);
        if (queued->refusal)
            continue;
        if (!resent) {
            queued->known_position = outbox->known_position;
            outbox->ever_sent++;
        } else if (batch.n_commits == 0) {
            batch.history_case = WIRE__COMMITS__HISTORY_RESENT_AFTER;
            batch.resent_after = queued->known_position;
        }
        Wire__Commit *commit = pointers[batch.n_commits] = &commits[batch.n_commits];
        batch.n_commits++;
        *commit = (Wire__Commit)WIRE__COMMIT__INIT;
        commit->ops = (ProtobufCBinaryData){queued->ops_size, outbox->bytes.data + offset};
        commit->id = (ProtobufCBinaryData){queued->id_size, commit->ops.data + queued->ops_size};
    }
    if (batch.n_commits)
        PUT_MESSAGE(frame, COMMITS, commits, &batch);
}

void outbox_link_lost(struct outbox *outbox)
{
    outbox->unsent = outbox->first;
}

/* A commit that was refused here gets its own refusal, whatever is given. */
static void answer_first(struct outbox *outbox, const freshet_receipt *receipt,
                         const freshet_error *refusal)
{
    struct queued_commit queued = outbox->commits.items[outbox->first.index];
    pass(&outbox->first, &queued);
    if (outbox->unsent.index < outbox->first.index)
        outbox->unsent = outbox->first;
    if (queued.callback)
        queued.callback(queued.context, receipt, queued.refusal ? queued.refusal : refusal);
    if (queued.refusal)
        free(queued.refusal);
}

bool outbox_has_refusal_due(const struct outbox *outbox)
{
    return outbox_count(outbox) && outbox->commits.items[outbox->first.index].refusal;
}

void outbox_report_refusals(struct outbox *outbox)
{
    /* Bounded, since a callback may answer each refusal with another bad commit. */
    for (size_t left = outbox_count(outbox); left && outbox_has_refusal_due(outbox); left--)
        answer_first(outbox, NULL, NULL);
    compact(outbox);
}

static void answer_sent(struct outbox *outbox, freshet_receipt receipt,
                        const Wire__Receipts__Exception *exception)
{
    while (outbox_has_refusal_due(outbox))
        answer_first(outbox, NULL, NULL);
    if (exception && exception->error) {
        struct error cause;
        freshet_error refusal;
        error_from_wire(&cause, exception->error);
        error_export(&cause, &refusal);
        answer_first(outbox, NULL, &refusal);
        return;
    }
    receipt.duplicate = exception && exception->duplicate;
    outbox_learn_position(outbox, receipt.position);
    answer_first(outbox, &receipt, NULL);
}

static bool answers_what_was_sent(const struct outbox *outbox, const Wire__Receipts *receipts)
{
    for (size_t i = 0; i < receipts->n_exceptions; i++)
        if (receipts->exceptions[i]->index >= receipts->n_positions ||
            (i && receipts->exceptions[i]->index <= receipts->exceptions[i - 1]->index))
            return false;
    return receipts->first_sequence == outbox->first.sequence + 1 &&
           receipts->n_positions == receipts->n_times &&
           receipts->n_positions <= outbox->unsent.sequence - outbox->first.sequence;
}

int outbox_take_receipts(struct outbox *outbox, const Wire__Receipts *receipts, struct error *error)
{
    if (!answers_what_was_sent(outbox, receipts))
        return error_protocol(error, "receipts that match no commits");
    for (size_t i = 0, next = 0; i < receipts->n_positions; i++) {
        bool excepted = next < receipts->n_exceptions && receipts->exceptions[next]->index == i;
        answer_sent(outbox, (freshet_receipt){receipts->positions[i], receipts->times[i], false},
                    excepted ? receipts->exceptions[next++] : NULL);
    }
    outbox_report_refusals(outbox);
    return 0;
}

void outbox_refuse_all(struct outbox *outbox, const struct error *cause)
{
    freshet_error refusal;
    error_export(cause, &refusal);
    for (size_t left = outbox_count(outbox); left; left--)
        answer_first(outbox, NULL, &refusal);
    outbox->first.sequence = outbox->ever_sent; /* Numbers that were never sent leave no gap. */
    outbox->unsent = outbox->first;
    compact(outbox);
}

void outbox_free(struct outbox *outbox)
{
    for (size_t i = outbox->first.index; i < outbox->commits.count; i++)
        free(outbox->commits.items[i].refusal);
    VECTOR_FREE(&outbox->commits);
    buffer_free(&outbox->bytes);
}
