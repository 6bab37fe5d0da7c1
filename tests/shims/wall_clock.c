/* Preloaded into the `freshet` program, so that a test can move that process's wall clock. The file
 * that WALL_CLOCK_FILE names holds an int64_t: the seconds to add. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const _Atomic int64_t *leap;

__attribute__((constructor)) static void map_file(void)
{
    const char *path = getenv("WALL_CLOCK_FILE");
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    void *map = mmap(NULL, sizeof *leap, PROT_READ, MAP_SHARED, file, 0);
    if (map == MAP_FAILED)
        abort();
    close(file);
    leap = map;
}

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int status = (int)syscall(SYS_clock_gettime, clock_id, tp);
    if (!status && leap && clock_id == CLOCK_REALTIME)
        tp->tv_sec += *leap;
    return status;
}
