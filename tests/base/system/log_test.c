#include "base/system/log.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>

#include "base/value/json.h"

TestSuite(log, .timeout = 10);

Test(log, writes_json_lines_from_the_chosen_level_up_and_no_repeats, .init = cr_redirect_stderr)
{
    struct error error;
    cr_assert_eq(log_set_level("loud", &error), ERROR_USAGE);
    cr_assert_not(log_set_level("warning", &error));
    log_line(LOG_LEVEL_INFO, "test", "dropped");
    for (int i = 0; i < 3; i++)
        log_line(LOG_LEVEL_WARNING, "test", "%s", "a\"\n\033");
    (void)fclose(stderr);

    json_t *line = json_loadf(cr_get_redirected_stderr(), 0, NULL);
    cr_assert(json_is_word(json_object_get(line, "level"), "warning"));
    cr_assert(json_is_word(json_object_get(line, "message"), "a\"\n\033"));
    json_decref(line);
}
