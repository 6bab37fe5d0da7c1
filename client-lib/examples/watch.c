/* Prints a query's rows, then each row that comes or goes.
 *
 *   watch '{"find": ["?title"], "where": [["?task", ":task/title", "?title"]]}'
 */
#include <ctype.h>
#include <freshet.h>
#include <inttypes.h>
#include <stdio.h>

enum { COLUMNS_SHOWN = 16 };

/* Anyone who can commit chooses this text, so it must not drive the terminal. */
static void print_text(freshet_value value)
{
    putchar('\t');
    for (size_t i = 0; i < value.size; i++)
        putchar(iscntrl((unsigned char)value.text[i]) ? '?' : value.text[i]);
}

static void print_rows(char sign, freshet_rows rows, size_t columns)
{
    freshet_value row[COLUMNS_SHOWN];
    while (freshet_rows_next(&rows, row, COLUMNS_SHOWN)) {
        putchar(sign);
        for (size_t i = 0; i < columns && i < COLUMNS_SHOWN; i++) {
            if (row[i].type == FRESHET_TEXT)
                print_text(row[i]);
            else if (row[i].type == FRESHET_INTEGER)
                printf("\t%" PRId64, row[i].integer);
            else if (row[i].type == FRESHET_REAL)
                printf("\t%.15g", row[i].real);
            else if (row[i].type == FRESHET_BOOLEAN)
                printf("\t%s", row[i].boolean ? "true" : "false");
            else
                printf("\tnull");
        }
        putchar('\n');
    }
}

static void on_event(void *has_ended, const freshet_event *event)
{
    if (freshet_event_is_terminal(event)) {
        const freshet_error *error = freshet_event_error(event);
        (void)fprintf(stderr, "%s\n", error ? error->message : freshet_event_cause(event));
        *(bool *)has_ended = true;
        return;
    }
    bool is_delta = freshet_event_kind_of(event) == FRESHET_EVENT_DELTA;
    printf("%s at position %" PRIu64 "\n", is_delta ? "change" : "result",
           freshet_event_position(event));
    print_rows('-', freshet_event_removes(event), freshet_event_column_count(event));
    print_rows('+', freshet_event_rows(event), freshet_event_column_count(event));
    (void)fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        (void)fprintf(stderr, "usage: %s QUERY\n", argv[0]);
        return 2;
    }
    freshet_client *client;
    freshet_error error;
    bool has_ended = false;
    freshet_code code = freshet_connect(NULL, &client, &error);
    if (!code)
        code = freshet_watch(client, argv[1], on_event, &has_ended, NULL, &error);
    while (!code && !has_ended)
        code = freshet_process(client, -1, &error);
    if (!has_ended)
        (void)fprintf(stderr, "%s\n", error.message);
    freshet_close(client);
    return 1;
}
