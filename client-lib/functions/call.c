/* The state of one call, as both the service and its runners change it. */
#include "client-lib/common/message.h"
#include "client-lib/functions/state.h"

void call_move(freshet_call *call, enum call_state state)
{
    call->state = state;
    list_append(&call->service->by_state[state], &call->in_state);
}

void call_schedule(freshet_call *call, uint64_t position, int64_t due_at)
{
    if (call->state != CALL_FRESH && call->state != CALL_IDLE)
        return;
    if (call->state == CALL_IDLE && call->valid_through < call->service->settled)
        call->valid_through = call->service->settled;
    call->needed = position > call->valid_through ? position : call->valid_through;
    call->due_at = due_at;
    call_move(call, CALL_WAITING);
}

void call_set_retry(freshet_call *call, int64_t retry_at)
{
    call->retry_at = retry_at;
    link_remove(&call->in_retrying);
    if (retry_at)
        list_append(&call->service->retrying, &call->in_retrying);
}

void call_put_outcome(freshet_call *call, uint64_t position, const struct error *failure)
{
    Wire__Outcome outcome = WIRE__OUTCOME__INIT;
    Wire__Error wire;
    outcome.call = call->number;
    outcome.position = position;
    if (failure) {
        wire = error_to_wire(failure);
        outcome.error = &wire;
    } else {
        outcome.value = wire_bytes(buffer_slice(&call->value));
    }
    PUT_MESSAGE(&call->service->extension.messages, OUTCOME, outcome, &outcome);
    call->is_answered = true;
}

void call_forget_dependencies(freshet_call *call)
{
    LIST_EACH (struct dependency, dependency, &call->dependencies, in_call) {
        link_remove(&dependency->in_call);
        link_remove(&dependency->in_bucket);
        free(dependency);
    }
}

void call_free(freshet_call *call)
{
    link_remove(&call->in_state);
    call_set_retry(call, 0);
    call_forget_dependencies(call);
    LIST_EACH (struct call_read, read, &call->reads, in_call)
        free(read);
    table_free(&call->reads_by_request);
    tables_free(call->tables);
    json_decref(call->bindings);
    json_decref(call->claims);
    free(call->bindings_text);
    buffer_free(&call->value);
    free(call);
}
