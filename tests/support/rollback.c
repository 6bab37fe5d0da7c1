#include "tests/support/rollback.h"

#include <criterion/criterion.h>
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/system/file.h"
#include "tests/support/scratch.h"

const char *folder_copy(const char *folder)
{
    const char *copy = scratch_folder();
    DIR *listing = opendir(folder);
    cr_assert_not_null(listing, "%s", folder);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct buffer bytes = {0};
        if (file_read(scratch_printf("%s/%s", folder, entry->d_name), &bytes)) { /* Not a folder. */
            FILE *file = fopen(scratch_printf("%s/%s", copy, entry->d_name), "we");
            cr_assert(file && (!bytes.size || fwrite(bytes.data, bytes.size, 1, file) == 1) &&
                      !fclose(file));
        }
        buffer_free(&bytes);
    }
    closedir(listing);
    return copy;
}

const char *server_snapshot(const struct server *server)
{
    cr_assert_eq(kill(server->pid, SIGSTOP), 0);
    cr_assert_eq(waitpid(server->pid, NULL, WUNTRACED), server->pid);
    const char *copy = folder_copy(server->data);
    cr_assert_eq(kill(server->pid, SIGCONT), 0);
    return copy;
}

void server_roll_back(struct server *server, const char *copy)
{
    server_crash(server);
    server->data = copy;
    server_restart(server, NULL);
}
