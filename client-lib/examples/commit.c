/* Takes a task, unless someone else already has it.
 *
 *   commit task:1 'Ship it' ann
 */
#include <freshet.h>
#include <inttypes.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: %s TASK TITLE ASSIGNEE\n", argv[0]);
        return 2;
    }
    freshet_commit *commit = freshet_commit_new();
    if (!commit)
        return 1;
    /* All of these happen, or none. */
    freshet_expect(commit, argv[1], ":task/assignee", freshet_null());
    freshet_set(commit, argv[1], ":task/title", freshet_text(argv[2]));
    freshet_set(commit, argv[1], ":task/assignee", freshet_text(argv[3]));

    freshet_client *client;
    freshet_receipt receipt;
    freshet_error error;
    freshet_code code = freshet_connect(NULL, &client, &error);
    if (!code)
        code = freshet_transact(client, commit, &receipt, &error);
    if (!code)
        printf("on disk at position %" PRIu64 "\n", receipt.position);
    else if (code == FRESHET_CONFLICT)
        puts("someone already has that task");
    else
        fprintf(stderr, "%s\n", error.message);
    freshet_commit_free(commit);
    freshet_close(client);
    return code != FRESHET_OK;
}
