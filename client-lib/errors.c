#include "client-lib/errors.h"

const char *freshet_code_name(freshet_code code)
{
    return error_name((enum error_code)code);
}

bool freshet_code_is_retryable(freshet_code code)
{
    return error_is_retryable((enum error_code)code);
}
