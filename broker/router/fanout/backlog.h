/* Backlogs: the records of one view, end to end, kept once for all who have yet to receive them.
 * A place in a backlog is a byte offset. The newest bytes are in memory, so that a brief stall
 * touches no disk; the router moves older ones to the update log. */
#pragma once

#include "base/list.h"
#include "base/system/quota.h"
#include "store/updates/update_log.h"

/* Whole records, shared by count. One that is too large to send whole has a block to itself. */
struct block {
    struct link in_backlog;
    uint64_t offset;
    size_t size;
    size_t capacity;
    size_t references;
    struct charge charge; /* Only while it is being sent in chunks, which keeps it in memory. */
    uint8_t bytes[];
};

/* What all backlogs share. Set `log` and leave the rest zeroed. */
struct backlogs {
    struct update_log *log;
    struct list in_memory; /* Backlogs with blocks in memory, the oldest first. */
    size_t memory_bytes;
    uint64_t last_series;
    struct block *loaded; /* The large record last read back, for others who need it too. */
    uint64_t loaded_series;
};

struct backlog {
    struct link in_memory;
    struct list blocks;
    struct routed_view *view; /* Its writer, if it still has one. */
    uint64_t series;
    uint64_t spilled; /* Bytes before this offset are no longer in memory. */
    uint64_t end;
    size_t references;
};

struct backlog *backlog_new(struct backlogs *all,
                            struct routed_view *view); /* With one reference. */
void backlog_release(struct backlogs *all, struct backlog **backlog);

void backlog_append(struct backlogs *all, struct backlog *backlog, struct slice record);

/* One or more whole records from `offset` on, valid until the next call. False if the update log
 * has failed. */
bool backlog_read(struct backlogs *all, const struct backlog *backlog, uint64_t offset,
                  struct slice *records);

/* A reference to the large record that backlog_read() has just given for `offset`. */
struct block *backlog_share(struct backlogs *all, const struct backlog *backlog, uint64_t offset,
                            struct slice record);
bool block_charge(struct block *block, struct quota *quota); /* False if there is no room. */
void block_release(struct block **block);

/* Forgets whole blocks before `offset`. True if that freed memory. */
bool backlog_trim(struct backlogs *all, struct backlog *backlog, uint64_t offset);

/* Moves all its blocks to the update log, which says at its next commit whether they fitted. */
void backlog_spill(struct backlogs *all, struct backlog *backlog);
