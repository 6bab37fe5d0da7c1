/* Converts between the project's `struct error` and freshet_error, which has the same layout but
 * must be declared in freshet.h alone. No state; any thread. */
#pragma once

#include "base/error.h"
#include "client-lib/freshet.h"

_Static_assert((int)FRESHET_USAGE == (int)ERROR_USAGE && ERROR_USAGE + 1 == ERROR_CODE_COUNT,
               "the two lists of codes must agree");
_Static_assert(sizeof(freshet_error) == sizeof(struct error) &&
                   offsetof(freshet_error, ceiling) == offsetof(struct error, ceiling) &&
                   offsetof(freshet_error, limit) == offsetof(struct error, limit),
               "the two errors must have one layout");

/* Returns the code. `to` may be NULL. */
static inline freshet_code error_export(const struct error *from, freshet_error *to)
{
    if (to)
        memcpy(to, from, sizeof *to);
    return (freshet_code)from->code;
}

/* For a public call that ends with an internal one: `from` is read only if `code` is not 0. */
static inline freshet_code error_export_if(int code, const struct error *from, freshet_error *to)
{
    return code ? error_export(from, to) : FRESHET_OK;
}

static inline struct error error_import(const freshet_error *from)
{
    struct error to;
    memcpy(&to, from, sizeof to);
    return to;
}

static inline int error_no_memory(struct error *error)
{
    return FAIL(error, ERROR_NO_MEMORY, "out of memory");
}

static inline freshet_code error_export_no_memory(freshet_error *to)
{
    struct error cause;
    error_no_memory(&cause);
    return error_export(&cause, to);
}

static inline int error_protocol(struct error *error, const char *what)
{
    return FAIL(error, ERROR_PROTOCOL, "the server sent %s", what);
}
