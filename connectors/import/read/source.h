/* A file or pipe as lines of UTF-8. A byte-order mark is dropped, and CRLF and CR become LF. */
#pragma once

#include <iconv.h>

#include "base/buffer.h"
#include "base/error.h"

enum { LINE_BYTES_MAX = 16 << 20 }; /* Over: too_large. */

struct line_source {
    uint64_t line;       /* The number of the last line given out. */
    uint64_t bytes_read; /* From the file. */
    uint64_t bytes;      /* In the file; 0 for a pipe. */
    size_t next;         /* Where the next line starts in `text`. */

    int fd;
    const char *encoding; /* NULL for UTF-8, which needs no converter. */
    iconv_t converter;
    struct buffer unconverted;
    struct buffer text;
    bool streaming;
    bool after_return; /* The last byte was a CR, so an LF that follows belongs to it. */
    bool ended;
    bool undecodable; /* `text` stops where the converter did. */
};

/* A NULL path is standard input. Borrows `encoding`. Close it even after a failure. */
int source_open(struct line_source *source, const char *path, const char *encoding,
                struct error *error);
void source_close(struct line_source *source);

/* The next line with its LF, valid until the next call; empty at the end of the file. */
int source_next_line(struct line_source *source, struct slice *line, struct error *error);
int source_next_filled_line(struct line_source *source, struct slice *line, struct error *error);

/* A source keeps what it has given out, so that its start can be read several times, until
 * source_stream() goes back to the first line for the last time. */
void source_rewind(struct line_source *source);
void source_stream(struct line_source *source);
