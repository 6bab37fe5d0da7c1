/* What the journal's suites share: one fixture for each test, and receipts as text. */
#pragma once

#include <criterion/criterion.h>

#include "tests/support/scratch.h"
#include "tests/support/text_facts.h"

extern struct journal_fixture *fixture;

void story_begin(void); /* At time 1000. */
void story_end(void);

#define STORY_SUITE(name) TestSuite(name, .init = story_begin, .fini = story_end, .timeout = 120)

#define COMMIT(ops) cr_assert_str_eq(text_commit(fixture, ops), "ok")
#define ASSERT_STARTS(text, start)                                               \
    do {                                                                         \
        const char *whole = (text);                                              \
        cr_assert(!strncmp(whole, start, strlen(start)), "it is \"%s\"", whole); \
    } while (0)

enum { NOT_RESENT = -1 };

/* Queues commits such as "assert e a v | my-id# put e a w", numbered from `first_sequence`. */
void story_send(uint64_t first_sequence, int64_t resent_after, const char *commits);

/* The receipts among the fixture's effects, as "1@1000 1@1000(duplicate) commit.conflict". */
const char *story_receipts(void);

/* Sends, runs, and returns the receipts. */
const char *story_write(uint64_t first_sequence, int64_t resent_after, const char *commits);

const Wire__TaskDone *story_task(Wire__Task__Kind kind, const char *tenant, const char *name,
                                 Wire__Ceilings *ceilings);

/* Commits `count` ops made from a format with up to two %d, each given the op's number. */
const char *story_commit_many(const char *format, int count);
