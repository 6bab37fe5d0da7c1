/* Runs the "```sh" blocks of docs/http.md in one shell. A "```text" block after one is what it
 * prints, in which … stands for anything. */
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/system/process.h"
#include "tests/support/story.h"

TestSuite(http_manual, .timeout = 120);

#define NEXT_BLOCK "\x1e"

enum { BLOCKS_MAX = 32 };

static const char *pattern_of(const char *shown)
{
    struct buffer pattern = {0};
    for (; *shown; shown++) {
        bool is_wild = strncmp(shown, "…", strlen("…")) == 0;
        buffer_printf(&pattern, is_wild ? "*" : "\\%c", *shown);
        shown += is_wild ? strlen("…") - 1 : 0;
    }
    return scratch_keep((char *)buffer_text(&pattern), free);
}

static char *without_last_newlines(char *text)
{
    for (size_t size = strlen(text); size && text[size - 1] == '\n';)
        text[--size] = '\0';
    return text;
}

static char *run_script(const char *script)
{
    const char *path = scratch_printf("%s/output", scratch_folder());
    int output = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int status = process_wait(process_spawn(WORDS("bash", "-c", script),
                                            WORDS(scratch_printf("PATH=%s", getenv("PATH"))),
                                            (int[]){STDIN_FILENO, output, STDERR_FILENO}));
    close(output);
    cr_assert_eq(status, 0);
    return scratch_read(path);
}

Test(http_manual, the_walk_through_prints_what_the_page_shows)
{
    const char *shown[BLOCKS_MAX] = {0};
    size_t count = 0;
    const char *script =
        scratch_printf("freshet() { '%s' \"$@\"; }; cd '%s' && ln -s '%s' freshet-data\n",
                       FRESHET_BINARY, scratch_folder(), server_start(NULL)->data);
    char *rest = scratch_read(FRESHET_SOURCE "/docs/http.md");
    while ((rest = strstr(rest, "\n```"))) {
        rest += strlen("\n```");
        const char *kind = strsep(&rest, "\n");
        char *block = strsep(&rest, "`");
        if (strcmp(kind, "sh") == 0) {
            cr_assert_lt(count++, BLOCKS_MAX);
            script = scratch_printf("%s%sprintf '" NEXT_BLOCK "'\n", script, block);
        } else if (strcmp(kind, "text") == 0 && count) {
            shown[count - 1] = without_last_newlines(block);
        }
    }
    char *printed = run_script(script);
    cr_assert_gt(count, 0);
    for (size_t i = 0; i < count; i++) {
        cr_assert_not_null(printed);
        const char *part = without_last_newlines(strsep(&printed, NEXT_BLOCK));
        cr_expect(shown[i] ? !fnmatch(pattern_of(shown[i]), part, 0) : !*part,
                  "the page shows\n%s\nbut there came\n%s", shown[i] ? shown[i] : "", part);
    }
}
