/* Ops and facts whose parts are all strings, written briefly. What is returned lasts until the test
 * ends. */
#pragma once

#include "proto/ops.h"
#include "store/read/reader.h"
#include "tests/support/journal_fixture.h"

struct slice text_value(const char *text); /* Encoded. */

/* Appends ops such as "assert e a v; put e a v w @10..20; retract e @..now; expect e a". */
void text_put_ops(struct buffer *out, const char *text);

/* Commits them at the fixture's time. Returns "ok", or the error as "code: message". */
const char *text_commit(struct journal_fixture *fixture, const char *ops);

/* An entity's facts at the head, sorted, as "a=v b=w@10..20@30..". */
const char *text_entity(struct journal_fixture *fixture, const char *entity);

/* The same at a position, or the name of the error that the seek gives. */
const char *text_entity_at(struct journal_fixture *fixture, const char *entity, uint64_t position);
