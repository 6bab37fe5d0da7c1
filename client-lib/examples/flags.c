/* A feature-flag cache: any thread can ask, no question leaves the process, and a restart goes on
 * from the saved file. It answers for each name on standard input.
 *
 *   echo '{"ops": [["set", "dark-mode", ":flag/on", true]]}' | freshet commit
 *   echo dark-mode | flags flags.saved
 */
#include <freshet.h>
#include <stdio.h>

#define FLAGS "{\"find\": [\"?flag\", \"?on\"], \"where\": [[\"?flag\", \":flag/on\", \"?on\"]]}"

static freshet_client *client;
static freshet_table *flags;

static bool is_on(const char *name)
{
    freshet_lock(client); /* So that the row cannot go while we read it. */
    const freshet_value *row = freshet_table_find(flags, "flag", freshet_text(name), 0);
    bool on = row && row[1].boolean;
    freshet_unlock(client);
    return on;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s FILE\n", argv[0]);
        return 2;
    }
    freshet_error error;
    bool failed = freshet_connect(NULL, &client, &error) ||
                  freshet_load_tables(client, argv[1], &error) ||
                  freshet_table_open(client, FLAGS, NULL, NULL, &flags, &error) ||
                  freshet_wait(client, 0, &error) || freshet_start_thread(client, &error);
    for (char name[200]; !failed && scanf("%199s", name) == 1; fflush(stdout))
        puts(is_on(name) ? "on" : "off");
    failed = failed || freshet_save_tables(client, argv[1], &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    freshet_close(client);
    return failed;
}
