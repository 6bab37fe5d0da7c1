#include "base/system/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANNOT_RUN = 127 };

pid_t process_spawn(const char *const *arguments, const char *const *environment,
                    const int streams[PROCESS_STREAM_COUNT])
{
    pid_t process = fork();
    if (process != 0)
        return process;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid();
    for (int i = 0; i < PROCESS_STREAM_COUNT; i++)
        dup2(streams[i], i);
    execvpe(arguments[0], (char **)arguments, (char **)environment);
    /* No stdio here: another thread may have held its lock at the fork. */
    static const char complaint[] = "the program is not there, or cannot be run\n";
    (void)!write(STDERR_FILENO, complaint, sizeof complaint - 1);
    _exit(CANNOT_RUN);
}

pid_t process_spawn_for_line(const char *const *arguments, const char *const *environment, int log,
                             struct buffer *line)
{
    int output[2];
    if (pipe2(output, O_CLOEXEC) != 0)
        return -1;
    pid_t process = process_spawn(arguments, environment, (int[]){STDIN_FILENO, output[1], log});
    close(output[1]);
    uint8_t byte = 0;
    while (TEMP_FAILURE_RETRY(read(output[0], &byte, 1)) == 1 && byte != '\n')
        buffer_put_byte(line, byte);
    if (byte != '\n')
        buffer_clear(line);
    close(output[0]);
    return process;
}

int process_wait(pid_t process)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(process, &status, 0)) != process)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : PROCESS_SIGNALLED + WTERMSIG(status);
}
