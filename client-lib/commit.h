/* A commit as its builder holds it. */
#pragma once

#include "base/buffer.h"
#include "client-lib/errors.h"
#include "proto/ops.h"

struct freshet_commit {
    struct buffer ops;
    struct op_writer writer;
    struct buffer id;
    struct buffer parts; /* Scratch: one op's entity, attribute and values. */
    size_t op_count;
    struct error mistake;
};

/* Fails with the first mistake in building it, or if it is over a limit. */
int commit_check(const freshet_commit *commit, struct error *error);

/* Appends the encoding of a value that a fact can have. */
int commit_put_value(struct buffer *out, const freshet_value *value, struct error *error);
