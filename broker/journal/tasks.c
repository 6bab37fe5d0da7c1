/* Attaching to a database, and the operator's tasks. */
#include <limits.h>

#include "broker/journal/state.h"
#include "store/log/catalog.h"

static void put_attached(struct request *request, Wire__Attached *attached)
{
    attached->caller = request->message->attach->caller;
    Wire__FromJournal reply = WIRE__FROM_JOURNAL__INIT;
    reply.kind_case = WIRE__FROM_JOURNAL__KIND_ATTACHED;
    reply.attached = attached;
    buffer_clear(&request->reply);
    frame_put(&request->reply, &reply.base);
}

static void put_task_done(struct request *request, Wire__TaskDone *done)
{
    done->caller = request->message->task->caller;
    Wire__FromJournal reply = WIRE__FROM_JOURNAL__INIT;
    reply.kind_case = WIRE__FROM_JOURNAL__KIND_TASK_DONE;
    reply.task_done = done;
    buffer_clear(&request->reply);
    frame_put(&request->reply, &reply.base);
}

void tasks_refuse(struct request *request, const struct error *cause)
{
    Wire__Error error = error_to_wire(cause);
    Wire__Attached attached = WIRE__ATTACHED__INIT;
    Wire__TaskDone done = WIRE__TASK_DONE__INIT;
    attached.error = done.error = &error;
    if (request->message->kind_case == WIRE__TO_JOURNAL__KIND_ATTACH)
        put_attached(request, &attached);
    else
        put_task_done(request, &done);
}

static Wire__Database *describe(const struct ledger *ledger, const struct database *database,
                                struct arena *arena)
{
    Wire__Database *wire = arena_alloc(arena, sizeof *wire);
    wire__database__init(wire);
    wire->id = database->id;
    wire->tenant = wire_bytes(database->tenant->name);
    wire->name = wire_bytes(database->name);
    wire->generation = database->generation;
    wire->position = database->head.last;
    wire->fact_bytes = database->head.fact_bytes;
    struct history history = history_begin(ledger->store, database->id);
    wire->oldest_position = history_extent(&history).oldest;
    history_end(&history);
    return wire;
}

/* False after refusing the request. */
static bool begin_edit(const struct ledger *ledger, struct request *request)
{
    if (ledger->breakdown.code)
        tasks_refuse(request, &ledger->breakdown);
    return request->has_edited = !ledger->breakdown.code;
}

static void attach(struct ledger *ledger, struct request *request)
{
    struct slice name = slice_of_wire(request->message->attach->database);
    struct tenant *tenant =
        registry_tenant(ledger, slice_of_wire(request->message->attach->tenant));
    const struct database *database = table_find(&tenant->databases, name);
    if (!database && !begin_edit(ledger, request))
        return;
    if (!database)
        database = registry_create(ledger, tenant, name);
    Wire__Attached attached = WIRE__ATTACHED__INIT;
    attached.database = describe(ledger, database, &request->arena);
    attached.ceilings = &tenant->ceilings;
    struct buffer epochs = {0};
    registry_put_epochs(ledger, database, &epochs);
    attached.epochs = wire_bytes(buffer_slice(&epochs));
    put_attached(request, &attached);
    buffer_free(&epochs);
}

static void list(const struct ledger *ledger, struct request *request, struct slice tenant)
{
    Wire__TaskDone done = WIRE__TASK_DONE__INIT;
    done.databases = arena_alloc(&request->arena, ledger->databases.count * sizeof *done.databases);
    VECTOR_EACH (database, &ledger->databases)
        if (*database && (!tenant.size || slice_equal((*database)->tenant->name, tenant)))
            done.databases[done.n_databases++] = describe(ledger, *database, &request->arena);
    put_task_done(request, &done);
}

static void refuse_with(struct request *request, enum error_code code, const char *message)
{
    struct error error;
    error_set(&error, code, "%s", message);
    tasks_refuse(request, &error);
}

static void drop(struct ledger *ledger, struct request *request, const Wire__Task *task)
{
    const struct tenant *tenant = table_find(&ledger->tenants, slice_of_wire(task->tenant));
    struct database *database =
        tenant ? table_find(&tenant->databases, slice_of_wire(task->database)) : NULL;
    if (!database) {
        refuse_with(request, ERROR_NOT_FOUND, "that tenant has no such database");
    } else if (begin_edit(ledger, request)) {
        Wire__Database *dropped = describe(ledger, database, &request->arena);
        Wire__TaskDone done = WIRE__TASK_DONE__INIT;
        done.n_databases = 1;
        done.databases = &dropped;
        put_task_done(request, &done);
        registry_drop(ledger, database);
    }
}

static void get_or_set_ceilings(struct ledger *ledger, struct request *request,
                                const Wire__Task *task)
{
    struct tenant *tenant = registry_tenant(ledger, slice_of_wire(task->tenant));
    if (task->kind == WIRE__TASK__KIND__SET_CEILINGS) {
        if (!begin_edit(ledger, request))
            return;
        registry_set_ceilings(tenant, task->ceilings);
        struct buffer packed = {0};
        frame_put(&packed, &tenant->ceilings.base);
        catalog_set_ceilings(ledger->store, &ledger->open.group, tenant->name,
                             buffer_slice(&packed));
        buffer_free(&packed);
    }
    Wire__TaskDone done = WIRE__TASK_DONE__INIT;
    done.ceilings = &tenant->ceilings;
    put_task_done(request, &done);
}

/* The copy starts once the positions listed in the reply are durable. */
static void plan_backup(const struct ledger *ledger, struct request *request, struct slice path)
{
    if (!path.size || path.size >= PATH_MAX || memchr(path.data, 0, path.size)) {
        refuse_with(request, ERROR_USAGE, "a backup needs the path of a folder");
        return;
    }
    request->backup_path = memcpy(arena_new(&request->arena, path.size + 1), path.data, path.size);
    list(ledger, request, slice_of(NULL, 0));
}

static void use_clock(struct ledger *ledger, struct request *request, Wire__Task__Kind kind)
{
    database_ids rewound = {0};
    if (kind == WIRE__TASK__KIND__ACCEPT_CLOCK)
        timekeeping_accept(ledger);
    if (kind == WIRE__TASK__KIND__REWIND_CLOCK) {
        if (!begin_edit(ledger, request))
            return;
        timekeeping_rewind(ledger, &rewound);
    }
    Wire__Clock clock = WIRE__CLOCK__INIT;
    clock.time = ledger->now;
    clock.wall_time = ledger->clock.reading.wall;
    clock.leap_ms = timekeeping_leap_ms(ledger);
    clock.ahead_ms = timekeeping_ahead_ms(ledger);
    Wire__TaskDone done = WIRE__TASK_DONE__INIT;
    done.clock = &clock;
    done.databases = arena_alloc(&request->arena, rewound.count * sizeof *done.databases);
    VECTOR_EACH (id, &rewound)
        done.databases[done.n_databases++] =
            describe(ledger, registry_find(ledger, *id), &request->arena);
    put_task_done(request, &done);
    VECTOR_FREE(&rewound);
}

static void use_lease(struct ledger *ledger, struct request *request)
{
    struct error error;
    Wire__TaskDone done = WIRE__TASK_DONE__INIT;
    if (leases_perform(ledger, request, &done.lease, &error))
        tasks_refuse(request, &error);
    else
        put_task_done(request, &done);
}

void tasks_perform(struct ledger *ledger, struct request *request)
{
    if (request->message->kind_case == WIRE__TO_JOURNAL__KIND_ATTACH) {
        attach(ledger, request);
        return;
    }
    const Wire__Task *task = request->message->task;
    switch (task->kind) {
    case WIRE__TASK__KIND__LIST_DATABASES:
        list(ledger, request, slice_of_wire(task->tenant));
        break;
    case WIRE__TASK__KIND__DROP_DATABASE:
        drop(ledger, request, task);
        break;
    case WIRE__TASK__KIND__GET_CEILINGS:
    case WIRE__TASK__KIND__SET_CEILINGS:
        get_or_set_ceilings(ledger, request, task);
        break;
    case WIRE__TASK__KIND__BACKUP:
        plan_backup(ledger, request, slice_of_wire(task->path));
        break;
    case WIRE__TASK__KIND__GET_CLOCK:
    case WIRE__TASK__KIND__ACCEPT_CLOCK:
    case WIRE__TASK__KIND__REWIND_CLOCK:
        use_clock(ledger, request, task->kind);
        break;
    case WIRE__TASK__KIND__CREATE_LEASE:
    case WIRE__TASK__KIND__OPEN_LEASE:
    case WIRE__TASK__KIND__RENEW_LEASE:
    case WIRE__TASK__KIND__DELETE_LEASE:
        use_lease(ledger, request);
        break;
    default:
        refuse_with(request, ERROR_PROTOCOL, "the journal knows no such task");
    }
}
