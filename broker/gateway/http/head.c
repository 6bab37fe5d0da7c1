#include "broker/gateway/http/head.h"

#include <ctype.h>
#include <strings.h>

#include "base/memory.h"

enum single_header { CONTENT_LENGTH, TRANSFER_ENCODING, AUTHORIZATION, HOST, ORIGIN, OTHER_HEADER };
enum { LENGTH_DIGITS_MAX = 18 };

static void note_fault(struct request_head *head, const char *fault)
{
    head->fault = head->fault ? head->fault : fault;
}

static bool starts_with(struct slice text, const char *start)
{
    return text.size >= strlen(start) &&
           strncasecmp((const char *)text.data, start, strlen(start)) == 0;
}

static bool is_word(struct slice text, const char *word)
{
    return text.size == strlen(word) && starts_with(text, word);
}

static bool has_seen(const struct request_head *head, enum single_header header)
{
    return head->seen >> header & 1;
}

static void read_first_line(struct request_head *head, struct slice line)
{
    static const char *const methods[] = {"GET",   "HEAD",   "POST",   "PUT",
                                          "PATCH", "DELETE", "OPTIONS"};
    static const char old_version[] = " HTTP/1.0";
    const uint8_t *space = memchr(line.data, ' ', line.size);
    struct slice method = slice_of(line.data, space ? (size_t)(space - line.data) : 0);
    head->has_unknown_method = true;
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        head->has_unknown_method &= !slice_equal(method, slice_of_text(methods[i]));
    head->is_head_method = is_word(method, "HEAD");
    head->is_old_version = memmem(line.data, line.size, old_version, strlen(old_version));
}

static void read_length(struct request_head *head, struct slice value)
{
    uint64_t length = 0;
    size_t digits = 0;
    for (; digits < value.size && isdigit(value.data[digits]); digits++)
        length = digits < LENGTH_DIGITS_MAX ? length * 10 + value.data[digits] - '0' : UINT64_MAX;
    if (!digits || digits < value.size)
        note_fault(head, "Content-Length must be one number");
    else if (has_seen(head, CONTENT_LENGTH) && length != head->body_bytes)
        note_fault(head, "there are two different Content-Length headers");
    head->body_bytes = length;
}

static enum single_header header_named(struct slice name)
{
    static const char *const names[] = {"Content-Length", "Transfer-Encoding", "Authorization",
                                        "Host", "Origin"};
    enum single_header header = 0;
    while (header < OTHER_HEADER && !is_word(name, names[header]))
        header++;
    return header;
}

/* As libevent trims it, which leaves a tab at the front. */
static struct slice trimmed(struct slice value)
{
    while (value.size && value.data[0] == ' ')
        slice_take(&value, 1);
    while (value.size && isblank(value.data[value.size - 1]))
        value.size--;
    return value;
}

static void read_header(struct request_head *head, struct slice line)
{
    size_t name_size = 0;
    while (name_size < line.size && isgraph(line.data[name_size]) && line.data[name_size] != ':')
        name_size++;
    if (!name_size || name_size == line.size || line.data[name_size] != ':') {
        note_fault(head, "a header must be NAME: VALUE on one line, with no space in its name");
        return;
    }
    enum single_header header = header_named(slice_take(&line, name_size));
    struct slice value = trimmed(slice_of(line.data + 1, line.size - 1));
    if (header == CONTENT_LENGTH)
        read_length(head, value);
    else if (header != OTHER_HEADER && has_seen(head, header))
        note_fault(head, "Authorization, Host, Origin and Transfer-Encoding may be sent only once");
    else if (header == TRANSFER_ENCODING && (!is_word(value, "chunked") || head->is_old_version))
        note_fault(head, "the only Transfer-Encoding is chunked, in HTTP/1.1");
    else if (header == AUTHORIZATION)
        head->has_token = starts_with(value, "Bearer ");
    else if (header == ORIGIN)
        head->origin = memory_copy(value.data, value.size);
    head->seen |= 1U << header;
}

static void finish(struct request_head *head)
{
    head->is_whole = true;
    if (has_seen(head, TRANSFER_ENCODING) && has_seen(head, CONTENT_LENGTH))
        note_fault(head, "send Content-Length or Transfer-Encoding, not both");
    /* libevent would take such a body for the next request. */
    if (head->is_head_method && (head->body_bytes || has_seen(head, TRANSFER_ENCODING)))
        note_fault(head, "a HEAD request has no body");
}

void request_head_read(struct request_head *head, struct slice bytes)
{
    for (const uint8_t *end; !head->is_whole && (end = memchr(bytes.data, '\n', bytes.size));) {
        struct slice line = slice_take(&bytes, (size_t)(end - bytes.data) + 1);
        bool is_first = !head->size;
        head->size += line.size;
        line.size -= line.size > 1 && end[-1] == '\r' ? 2 : 1;
        if (memchr(line.data, '\r', line.size) || memchr(line.data, '\0', line.size))
            note_fault(head, "a header has a NUL or a carriage return within it");
        else if (is_first)
            read_first_line(head, line);
        else if (line.size)
            read_header(head, line);
        else
            finish(head);
    }
}

void request_head_clear(struct request_head *head)
{
    free(head->origin);
    *head = (struct request_head){0};
}
