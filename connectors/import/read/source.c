#include "connectors/import/read/source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/value/value.h"

enum { READ_BYTES = 64 << 10 };

int source_open(struct line_source *source, const char *path, const char *encoding,
                struct error *error)
{
    *source = (struct line_source){.fd = path ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO};
    struct stat status;
    if (source->fd < 0 || fstat(source->fd, &status))
        return FAIL(error, ERROR_USAGE, "cannot be opened: %m");
    source->bytes = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    if (encoding && (intptr_t)(source->converter = iconv_open("UTF-8", encoding)) == -1)
        return FAIL(error, ERROR_USAGE, "--encoding %.40s is not among those of `iconv -l`",
                    encoding);
    source->encoding = encoding;
    return 0;
}

void source_close(struct line_source *source)
{
    if (source->fd > STDIN_FILENO)
        close(source->fd);
    if (source->encoding)
        iconv_close(source->converter);
    buffer_free(&source->unconverted);
    buffer_free(&source->text);
}

static void convert(struct line_source *source)
{
    char *from = (char *)source->unconverted.data;
    size_t left = source->unconverted.size;
    int cause;
    do {
        size_t room = READ_BYTES;
        char *to = (char *)buffer_extend(&source->text, room);
        /* At the end, a call without input releases a letter that waited for its accent. */
        size_t result = iconv(source->converter, left ? &from : NULL, &left, &to, &room);
        cause = result == (size_t)-1 ? errno : 0;
        source->text.size -= room;
    } while (cause == E2BIG);
    source->undecodable = cause == EILSEQ || (source->ended && left);
    buffer_drop_first(&source->unconverted, source->unconverted.size - left);
}

static void unify_line_ends(struct line_source *source, size_t from)
{
    struct buffer *text = &source->text;
    if (!source->after_return && !memchr(text->data + from, '\r', text->size - from))
        return;
    size_t to = from;
    for (; from < text->size; from++) {
        uint8_t byte = text->data[from];
        if (byte != '\n' || !source->after_return)
            text->data[to++] = byte == '\r' ? '\n' : byte;
        source->after_return = byte == '\r';
    }
    text->size = to;
}

static int read_more(struct line_source *source, struct error *error)
{
    if (source->streaming) {
        buffer_drop_first(&source->text, source->next);
        source->next = 0;
    }
    size_t old_size = source->text.size;
    struct buffer *into = source->encoding ? &source->unconverted : &source->text;
    uint8_t *room = buffer_extend(into, READ_BYTES);
    ssize_t size = TEMP_FAILURE_RETRY(read(source->fd, room, READ_BYTES));
    into->size -= READ_BYTES - (size_t)(size < 0 ? 0 : size);
    if (size < 0)
        return FAIL(error, ERROR_USAGE, "cannot be read: %m");
    source->bytes_read += (size_t)size;
    source->ended = size == 0;
    if (source->encoding)
        convert(source);
    unify_line_ends(source, old_size);
    const struct buffer *text = &source->text;
    if (source->ended && !source->undecodable && text->size && text->data[text->size - 1] != '\n')
        buffer_put_byte(&source->text, '\n');
    return 0;
}

static int refuse_encoding(const struct line_source *source, struct error *error)
{
    return FAIL(error, ERROR_COMMIT_INVALID,
                "line %" PRIu64 " is not %.40s text; name the file's encoding, as in "
                "--encoding windows-1252 or --encoding utf-16",
                source->line + 1, source->encoding ? source->encoding : "UTF-8");
}

/* Reads on until a whole line is in `text`. Its size is 0 at the end of the file. */
static int measure_line(struct line_source *source, size_t *size, struct error *error)
{
    for (*size = 0;;) {
        size_t held = source->text.size - source->next;
        const uint8_t *start = held ? source->text.data + source->next : NULL;
        const uint8_t *end = held ? memchr(start + *size, '\n', held - *size) : NULL;
        *size = end ? (size_t)(end - start) + 1 : held;
        if (*size > LINE_BYTES_MAX)
            return FAIL(error, ERROR_TOO_LARGE, "line %" PRIu64 " is over the limit of %d MiB",
                        source->line + 1, LINE_BYTES_MAX >> 20);
        if (!end && source->undecodable)
            return refuse_encoding(source, error);
        if (end || source->ended)
            return 0;
        if (read_more(source, error))
            return (int)error->code;
    }
}

int source_next_line(struct line_source *source, struct slice *line, struct error *error)
{
    static const uint8_t mark[] = {0xef, 0xbb, 0xbf};
    *line = (struct slice){0};
    if (measure_line(source, &line->size, error))
        return (int)error->code;
    if (!line->size)
        return 0;
    line->data = source->text.data + source->next;
    /* UTF-16 without a mark can pass for UTF-8 that is full of NULs. */
    if (!text_is_utf8(*line) || (!source->line && memchr(line->data, 0, line->size)))
        return refuse_encoding(source, error);
    source->next += line->size;
    if (!source->line++ && line->size > sizeof mark && memcmp(line->data, mark, sizeof mark) == 0)
        slice_take(line, sizeof mark);
    return 0;
}

int source_next_filled_line(struct line_source *source, struct slice *line, struct error *error)
{
    do {
        if (source_next_line(source, line, error))
            return (int)error->code;
    } while (line->size && line->data[strspn((const char *)line->data, " \t")] == '\n');
    return 0;
}

void source_rewind(struct line_source *source)
{
    source->next = 0;
    source->line = 0;
}

void source_stream(struct line_source *source)
{
    source_rewind(source);
    source->streaming = true;
}
