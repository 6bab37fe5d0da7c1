#include "broker/router/fanout/backlog.h"

#include "base/invariant.h"
#include "base/memory.h"

enum { BLOCK_BYTES_MAX = (64 << 10) - 16 }; /* With LMDB's page header, exactly 16 pages. */

static struct block *block_new(uint64_t offset, size_t capacity)
{
    struct block *block = memory_resize(NULL, sizeof *block + capacity);
    *block = (struct block){.offset = offset, .capacity = capacity, .references = 1};
    return block;
}

bool block_charge(struct block *block, struct quota *quota)
{
    if (!block->charge.quota)
        block->charge = (struct charge){.quota = quota_retain(quota), .is_temporary = true};
    return charge_try(&block->charge, block->size, QUOTA_TEMPORARY);
}

void block_release(struct block **block)
{
    if (*block && --(*block)->references == 0) {
        charge_set(&(*block)->charge, 0);
        quota_release(&(*block)->charge.quota);
        free(*block);
    }
    *block = NULL;
}

static void drop_block(struct backlogs *all, struct backlog *backlog, struct block *block)
{
    all->memory_bytes -= sizeof *block + block->capacity;
    backlog->spilled = block->offset + block->size;
    link_remove(&block->in_backlog);
    block_release(&block);
    if (list_is_empty(&backlog->blocks))
        link_remove(&backlog->in_memory);
}

struct backlog *backlog_new(struct backlogs *all, struct routed_view *view)
{
    struct backlog *backlog = memory_new(sizeof *backlog);
    *backlog = (struct backlog){.view = view, .series = ++all->last_series, .references = 1};
    return backlog;
}

void backlog_release(struct backlogs *all, struct backlog **backlog)
{
    if (*backlog && --(*backlog)->references == 0) {
        backlog_trim(all, *backlog, UINT64_MAX);
        free(*backlog);
    }
    *backlog = NULL;
}

/* The last block, with room for `size` more bytes. It starts small, since most stalls are. */
static struct block *make_room(struct backlogs *all, struct backlog *backlog, size_t size)
{
    struct block *block = LIST_TAIL_OF(&backlog->blocks, struct block, in_backlog);
    if (block && block->size + size <= block->capacity)
        return block;
    if (block && block->size + size <= BLOCK_BYTES_MAX) {
        size_t capacity = 2 * (block->size + size);
        capacity = capacity < BLOCK_BYTES_MAX ? capacity : BLOCK_BYTES_MAX;
        all->memory_bytes += capacity - block->capacity;
        link_remove(&block->in_backlog);
        block = memory_resize(block, sizeof *block + capacity);
        block->capacity = capacity;
    } else {
        block = block_new(backlog->end, size);
        all->memory_bytes += sizeof *block + size;
    }
    list_append(&backlog->blocks, &block->in_backlog);
    list_include(&all->in_memory, &backlog->in_memory);
    return block;
}

void backlog_append(struct backlogs *all, struct backlog *backlog, struct slice record)
{
    struct block *block = make_room(all, backlog, record.size);
    memcpy(block->bytes + block->size, record.data, record.size);
    block->size += record.size;
    backlog->end += record.size;
}

/* NULL if those bytes are only on disk. */
static struct block *find_block(const struct backlogs *all, const struct backlog *backlog,
                                uint64_t offset)
{
    INVARIANT(offset < backlog->end);
    if (offset < backlog->spilled) {
        bool is_loaded =
            all->loaded && all->loaded_series == backlog->series && all->loaded->offset == offset;
        return is_loaded ? all->loaded : NULL;
    }
    struct block *found = NULL;
    LIST_EACH (struct block, block, &backlog->blocks, in_backlog) {
        found = block;
        if (offset < block->offset + block->size)
            break;
    }
    return found;
}

bool backlog_read(struct backlogs *all, const struct backlog *backlog, uint64_t offset,
                  struct slice *records)
{
    const struct block *block = find_block(all, backlog, offset);
    if (!block)
        return update_log_read(all->log, backlog->series, offset, records);
    size_t skipped = offset - block->offset;
    *records = slice_of(block->bytes + skipped, block->size - skipped);
    return true;
}

struct block *backlog_share(struct backlogs *all, const struct backlog *backlog, uint64_t offset,
                            struct slice record)
{
    struct block *block = find_block(all, backlog, offset);
    if (!block) {
        block = block_new(offset, record.size);
        memcpy(block->bytes, record.data, record.size);
        block->size = record.size;
        block_release(&all->loaded);
        all->loaded = block;
        all->loaded_series = backlog->series;
    }
    INVARIANT(block->size == record.size);
    block->references++;
    return block;
}

bool backlog_trim(struct backlogs *all, struct backlog *backlog, uint64_t offset)
{
    size_t before = all->memory_bytes;
    if (backlog->spilled)
        update_log_trim(all->log, backlog->series, offset);
    LIST_EACH (struct block, block, &backlog->blocks, in_backlog) {
        if (block->offset + block->size > offset)
            break;
        drop_block(all, backlog, block);
    }
    return all->memory_bytes < before;
}

void backlog_spill(struct backlogs *all, struct backlog *backlog)
{
    LIST_EACH (struct block, block, &backlog->blocks, in_backlog) {
        update_log_append(all->log, backlog->series, block->offset,
                          slice_of(block->bytes, block->size));
        drop_block(all, backlog, block);
    }
}
