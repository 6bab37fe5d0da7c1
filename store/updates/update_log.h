/* store/updates owns the update log: blocks of updates that wait for slow subscribers. Nothing in
 * it outlives the process or is ever synced, and it takes disk only while it holds something. One
 * thread.
 *
 * A *series* is a sequence of bytes, named by a number, stored as consecutive blocks. Once anything
 * has failed (the cap is reached, the disk is full), every call fails until update_log_commit(). */
#pragma once

#include "base/slice.h"

#define UPDATE_LOG_FILE "updates.mdb"

struct update_log;

/* Deletes what an earlier server left in the data folder, which the caller must have locked. */
struct update_log *update_log_open(const char *data_folder, uint64_t bytes_max);
void update_log_close(struct update_log **log);

/* Stores the bytes of `series` that start at `offset`. */
void update_log_append(struct update_log *log, uint64_t series, uint64_t offset,
                       struct slice block);

/* The bytes from `offset` to the end of their block, valid until the next call. */
bool update_log_read(struct update_log *log, uint64_t series, uint64_t offset, struct slice *rest);

/* Removes the blocks that end at or before `offset`. */
void update_log_trim(struct update_log *log, uint64_t series, uint64_t offset);

/* Ends a batch of calls. False if any of them failed: the log has then lost everything, and is
 * empty and usable again. */
bool update_log_commit(struct update_log *log);
