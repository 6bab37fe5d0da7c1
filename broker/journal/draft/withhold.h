/* What a withhold op (proto/withhold.h) comes to: plain ops on reserved facts.
 *
 * An import's target has up to three more facts beside its mark. They are all that imports.c needs
 * to undo it, after a restart too. */
#pragma once

#include "base/arena.h"
#include "proto/ops.h"
#include "proto/withhold.h"

/* The importer's session, its bytes as a string. */
#define ATTRIBUTE_IMPORTER ATTRIBUTE_LITERAL("\xffimporter")
#define ATTRIBUTE_IMPORT_START ATTRIBUTE_LITERAL("\xffimport-start") /* Its first position. */
/* Only once it is abandoned: the last position that is yet to be undone. */
#define ATTRIBUTE_UNDO_FROM ATTRIBUTE_LITERAL("\xffundo-from")

/* The commit that the op is part of. */
struct commit_origin {
    const uint8_t *session; /* SESSION_BYTES. */
    uint64_t position;
};

struct withhold_ops {
    enum withhold_action action;
    struct op ops[6];
    size_t count;
    const char *conflict; /* What it means if one of the `expect`s among them fails. */
};

/* The ops' bytes are in the arena. Fails with ERROR_COMMIT_INVALID or ERROR_TOO_LARGE. */
int withhold_expand(const struct op *op, struct commit_origin origin, struct arena *arena,
                    struct withhold_ops *expanded, struct error *error);

/* The same from its parts, for the journal's own use. `entity` is the reserved one. */
void withhold_ops_of(enum withhold_action action, struct slice entity, struct slice reason,
                     struct commit_origin origin, struct arena *arena, struct withhold_ops *ops);
