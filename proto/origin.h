/* What a resume token or a page cursor rests on, beyond its own fields. Its MAC is XORed with this
 * word, so whoever knows the MAC's key gets the word back, and can tell an edited token from one
 * of a lost history.
 *
 *   63        32     20       0
 *   +---------+------+-------+
 *   | history | page | check |
 *   +---------+------+-------+
 *
 * Only the whole word proves a token genuine. Release 0.1.0 used a word of 0. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { ORIGIN_PAGE_BITS = 12, ORIGIN_CHECK_BITS = 20 };

struct origin {
    uint32_t history; /* From origin_history(). */
    uint16_t page;    /* From origin_page() for a window's token; otherwise 0. */
};

/* Stands for an epoch (epochs.h) under the present semantics (semantics.h). Never 0. */
uint32_t origin_history(uint64_t epoch);

/* Stands for what a window shows besides its rows. Never 0. */
static inline uint16_t origin_page(uint64_t total_count, bool has_next)
{
    return (uint16_t)(1 + (2 * total_count + has_next) % ((1 << ORIGIN_PAGE_BITS) - 1));
}

static inline uint64_t origin_encode(struct origin origin)
{
    uint64_t fields = (uint64_t)origin.history << ORIGIN_PAGE_BITS | origin.page;
    uint64_t check = fields * UINT64_C(0x9e3779b97f4a7c15) >> (64 - ORIGIN_CHECK_BITS);
    return fields << ORIGIN_CHECK_BITS | check;
}

/* False if origin_encode() gives no such word. */
bool origin_decode(uint64_t word, struct origin *origin);
