#include "connectors/postgres/stream/charset.h"

#include <stdio.h>

#include "base/memory.h"

enum { ENCODING_BYTES = 32, UTF8_BYTES_PER_BYTE = 3 };

/* From PostgreSQL's name for an encoding to iconv's. */
static void name_for_iconv(const char *encoding, char name[ENCODING_BYTES])
{
    if (strcmp(encoding, "EUC_JP") == 0)
        encoding = "EUC-JP-MS";
    else if (strcmp(encoding, "EUC_JIS_2004") == 0)
        encoding = "EUC-JISX0213";
    bool is_windows = strncmp(encoding, "WIN", strlen("WIN")) == 0;
    snprintf(name, ENCODING_BYTES, "%s%.24s", is_windows ? "CP" : "",
             encoding + (is_windows ? strlen("WIN") : 0));
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
}

int charset_open(struct charset *charset, PGconn *connection, const char *name, char **converted,
                 struct error *error)
{
    char encoding[ENCODING_BYTES];
    snprintf(encoding, sizeof encoding, "%s", PQparameterStatus(connection, "server_encoding"));
    if (strcmp(encoding, PQparameterStatus(connection, "client_encoding")) != 0) {
        char known_as[ENCODING_BYTES];
        name_for_iconv(encoding, known_as);
        charset->converter = iconv_open("UTF-8", known_as);
        charset->converts = (intptr_t)charset->converter != -1;
        if (!charset->converts)
            return FAIL(error, ERROR_USAGE, "this system cannot convert from the encoding %s",
                        encoding);
    }
    /* The statement is read in the old encoding, and answered in the new one. */
    struct buffer literal = {0};
    PGresult *result;
    source_put_literal(&literal, slice_of_text(name));
    int code = source_run(connection, &result, error, "SET client_encoding = %s; SELECT %s",
                          encoding, buffer_text(&literal));
    if (!code)
        *converted = memory_copy(PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0));
    PQclear(result);
    buffer_free(&literal);
    return code;
}

void charset_close(struct charset *charset)
{
    if (charset->converts)
        iconv_close(charset->converter);
    charset->converts = false;
}

bool charset_convert(const struct charset *charset, struct slice *text, struct arena *arena)
{
    if (!charset->converts || !text->size)
        return true;
    size_t left = text->size;
    size_t room = UTF8_BYTES_PER_BYTE * left;
    char *from = (char *)text->data;
    char *start = arena_alloc(arena, room);
    char *to = start;
    bool is_whole = iconv(charset->converter, &from, &left, &to, &room) != (size_t)-1;
    iconv(charset->converter, NULL, NULL, &to, &room); /* It may be holding a last character. */
    *text = slice_of(start, (size_t)(to - start));
    return is_whole;
}
