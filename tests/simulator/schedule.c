#include "tests/simulator/schedule.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/hash.h"
#include "tests/simulator/frame_text.h"

enum {
    HOP_US = 100,
    STEP_US = 30,
    DELAY_US = 30000,
    STEPS_MAX = 2000000, /* Over: something spins. */
};

struct schedule schedule;

void schedule_open(uint64_t seed)
{
    schedule =
        (struct schedule){.random.seed = seed,
                          .now = 1000 * MS,
                          .wall_offset_ms = INT64_C(1800057597000), /* Just before midnight. */
                          .prints_trace = getenv("FRESHET_TRACE")};
}

void schedule_close(void)
{
    VECTOR_FREE(&schedule.actors);
}

static void trace(struct slice bytes)
{
    uint64_t all[] = {schedule.trace_hash, (uint64_t)schedule.now, hash_checksum(bytes)};
    schedule.trace_hash = hash_checksum(slice_of(all, sizeof all));
}

void trace_note(const char *format, ...)
{
    trace(slice_of_text(format));
    if (!schedule.prints_trace)
        return;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%10" PRId64 " ", schedule.now);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

int64_t some_time(int64_t most)
{
    size_t bits = 64 - (size_t)__builtin_clzll((uint64_t)most);
    return 1 + (int64_t)below((size_t)most >> below(bits < 12 ? bits : 12));
}

static int64_t usual_time(int64_t most)
{
    return chance(schedule.delay_percent) ? some_time(DELAY_US) : 1 + (int64_t)below((size_t)most);
}

static int64_t due_at(const struct actor *actor)
{
    return actor->wake_at > actor->busy_until ? actor->wake_at : actor->busy_until;
}

bool schedule_run(int64_t duration, bool (*is_done)(void))
{
    int64_t end = schedule.now + duration;
    while (!is_done || !is_done()) {
        struct actor *next = NULL;
        VECTOR_EACH (actor, &schedule.actors)
            if (!next || due_at(*actor) < due_at(next))
                next = *actor;
        if (!next || due_at(next) > end) {
            schedule.now = end;
            return false;
        }
        if (++schedule.steps > STEPS_MAX)
            abort();
        if (due_at(next) > schedule.now)
            schedule.now = due_at(next);
        next->wake_at = NEVER;
        next->busy_until = schedule.now + usual_time(STEP_US);
        next->step(next->context);
    }
    return true;
}

void actor_start(struct actor *actor, const char *name, void (*step)(void *), void *context)
{
    *actor = (struct actor){name, step, context, .wake_at = schedule.now};
    VECTOR_PUSH(&schedule.actors, actor);
}

void actor_stop(struct actor *actor)
{
    VECTOR_REMOVE(&schedule.actors, actor);
}

void actor_wake(struct actor *actor, int64_t at)
{
    if (at < actor->wake_at)
        actor->wake_at = at;
}

void actor_wake_ms(struct actor *actor, int64_t at_ms)
{
    if (at_ms < NEVER / MS)
        actor_wake(actor, at_ms > 0 ? at_ms * MS : 0);
}

void wire_send(struct wire *wire, struct slice frame)
{
    if (!frame.size)
        return;
    struct packet packet = {.arrives_at = schedule.now + usual_time(HOP_US)};
    if (packet.arrives_at < wire->blocked_until)
        packet.arrives_at = wire->blocked_until;
    buffer_put(&packet.frame, frame);
    VECTOR_PUSH(&wire->packets, packet);
    actor_wake(wire->reader, packet.arrives_at);
}

bool wire_take(struct wire *wire, struct slice *frame)
{
    if (!wire_count(wire))
        return false;
    const struct packet *packet = &wire->packets.items[wire->taken];
    if (packet->arrives_at > schedule.now) {
        actor_wake(wire->reader, packet->arrives_at);
        return false;
    }
    wire->taken++;
    *frame = buffer_slice(&packet->frame);
    trace(*frame);
    if (schedule.prints_trace)
        frame_print(schedule.now, wire->reader->name, *frame, wire->type);
    return true;
}

void wire_cut(struct wire *wire)
{
    for (size_t lost = below(wire_count(wire) + 1); lost; lost--)
        buffer_free(&wire->packets.items[--wire->packets.count].frame);
}

void wire_free(struct wire *wire)
{
    VECTOR_EACH (packet, &wire->packets)
        buffer_free(&packet->frame);
    VECTOR_FREE(&wire->packets);
    wire->taken = 0;
}
