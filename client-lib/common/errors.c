#include "client-lib/common/errors.h"

#include "proto/json/event.h"

const char *freshet_code_name(freshet_code code)
{
    return error_name((enum error_code)code);
}

bool freshet_code_is_retryable(freshet_code code)
{
    return error_is_retryable((enum error_code)code);
}

char *freshet_error_json(const freshet_error *error)
{
    struct error imported = error_import(error);
    struct buffer json = {0};
    error_put_json(&json, &imported);
    if (!buffer_text(&json))
        buffer_free(&json);
    return (char *)json.data;
}
