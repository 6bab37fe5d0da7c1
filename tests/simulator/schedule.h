/* Simulated time. An actor stands for a thread and a wire for one direction of a socket; the actor
 * that is due first takes one step at a time. Times are steady microseconds. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buffer.h"
#include "base/vector.h"
#include "tests/support/random.h"

#define NEVER INT64_MAX
#define MS INT64_C(1000)

struct actor {
    const char *name;
    void (*step)(void *context); /* Asks for its next one, by actor_wake() or wire_take(). */
    void *context;
    int64_t wake_at;
    int64_t busy_until;
};

struct packet {
    int64_t arrives_at;
    struct buffer frame;
};

struct wire {
    struct actor *reader;
    const ProtobufCMessageDescriptor *type;
    VECTOR(struct packet) packets;
    size_t taken;
    int64_t blocked_until; /* What is sent before then arrives no sooner. */
};

struct schedule {
    struct random random;
    int64_t now;
    int64_t wall_offset_ms;
    unsigned delay_percent; /* Of frames and steps, which then take far longer than usual. */
    uint64_t steps;
    uint64_t trace_hash; /* Of every frame and note, with its time. */
    bool prints_trace;
    VECTOR(struct actor *) actors;
};

extern struct schedule schedule;

void schedule_open(uint64_t seed);
void schedule_close(void);

/* Takes steps until `is_done`, which may be NULL, says so; false if `duration` passed first. */
bool schedule_run(int64_t duration, bool (*is_done)(void));

void trace_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline int64_t steady_ms(void)
{
    return schedule.now / MS;
}

static inline int64_t wall_ms(void)
{
    return steady_ms() + schedule.wall_offset_ms;
}

static inline bool chance(unsigned percent)
{
    return random_chance(&schedule.random, percent);
}

static inline size_t below(size_t bound)
{
    return random_below(&schedule.random, bound);
}

#define PICK(...) RANDOM_PICK(&schedule.random, ((const uint64_t[]){__VA_ARGS__}))

/* Up to `most`, with each order of magnitude about as likely as the next. */
int64_t some_time(int64_t most);

void actor_start(struct actor *actor, const char *name, void (*step)(void *), void *context);
void actor_stop(struct actor *actor);
void actor_wake(struct actor *actor, int64_t at); /* Unless it wakes sooner. */
void actor_wake_ms(struct actor *actor, int64_t at_ms);

void wire_send(struct wire *wire, struct slice frame);
bool wire_take(struct wire *wire, struct slice *frame); /* Which lasts until the wire is freed. */
void wire_cut(struct wire *wire); /* Loses what is on its way, from some frame on. */
void wire_free(struct wire *wire);

static inline size_t wire_count(const struct wire *wire)
{
    return wire->packets.count - wire->taken;
}
