#include "client-lib/common/token.h"

#include "base/memory.h"
#include "proto/limits.h"

int token_new(const char *text, struct token **token, struct error *error)
{
    static struct token refused = {0, {(const uint8_t *)"-", 1}};
    size_t size = text ? strlen(text) : 0;
    *token = &refused;
    if (!size || size > TOKEN_BYTES_MAX)
        return FAIL(error, ERROR_UNAUTHENTICATED, "a token has from 1 to %d bytes",
                    TOKEN_BYTES_MAX);
    struct token *made = memory_new(sizeof *made + size);
    if (!made)
        return error_no_memory(error);
    *made = (struct token){1, slice_of(memcpy(made + 1, text, size), size)};
    *token = made;
    return 0;
}

struct token *token_share(struct token *token)
{
    if (token && token->references)
        token->references++;
    return token;
}

void token_release(struct token **token)
{
    if (*token && (*token)->references && --(*token)->references == 0)
        free(*token);
    *token = NULL;
}
