#include "tests/system/bent_clock.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/story.h"

_Atomic int64_t *leap_s;

void bend_clock(int64_t seconds)
{
    const char *path = scratch_printf("%s/leap", scratch_folder());
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    cr_assert_eq(ftruncate(file, sizeof *leap_s), 0);
    leap_s = mmap(NULL, sizeof *leap_s, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    cr_assert_neq((void *)leap_s, MAP_FAILED);
    close(file);
    *leap_s = seconds;
    setenv("WALL_CLOCK_FILE", path, 1);
    setenv("LD_PRELOAD", WALL_CLOCK_SHIM, 1);
    setenv("ASAN_OPTIONS", "abort_on_error=1:verify_asan_link_order=0", 1);
}
