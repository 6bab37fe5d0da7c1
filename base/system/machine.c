#include "base/system/machine.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/system/file.h"

static uint64_t least_of(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t resource_limit(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    (void)getrlimit(resource, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
}

/* A cgroup is bound by those above it too. A container sees its own at the mount point, whatever
 * its path, so files that are missing on the way up are no fault. */
static uint64_t cgroup_limit(const char *root, const char *mount, const char *group,
                             const char *file)
{
    uint64_t least = UINT64_MAX;
    struct buffer path = {0}, text = {0};
    for (const char *end = group + strlen(group); end;
         end = memrchr(group, '/', (size_t)(end - group))) {
        buffer_clear(&path);
        buffer_clear(&text);
        buffer_printf(&path, "%s%s%.*s/%s", root, mount, (int)(end - group), group, file);
        if (file_read(buffer_text(&path), &text) && text.size && isdigit(*text.data))
            least = least_of(least, strtoull(buffer_text(&text), NULL, 10));
    }
    buffer_free(&path);
    buffer_free(&text);
    return least;
}

/* A line of /proc/self/cgroup is "ID:CONTROLLERS:PATH", with no controllers in version 2. */
static uint64_t limit_of_line(const char *root, char *line)
{
    (void)strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line)
        return UINT64_MAX;
    if (!*controllers)
        return least_of(cgroup_limit(root, "/sys/fs/cgroup", line, "memory.max"),
                        cgroup_limit(root, "/sys/fs/cgroup", line, "memory.high"));
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "memory") == 0)
            return cgroup_limit(root, "/sys/fs/cgroup/memory", line, "memory.limit_in_bytes");
    return UINT64_MAX;
}

struct machine machine_measure(const char *root)
{
    uint64_t resident = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    struct buffer path = {0}, groups = {0};
    buffer_printf(&path, "%s/proc/self/cgroup", root);
    char *lines = file_read(buffer_text(&path), &groups) ? (char *)buffer_text(&groups) : NULL;
    while (lines)
        resident = least_of(resident, limit_of_line(root, strsep(&lines, "\n")));
    buffer_free(&path);
    buffer_free(&groups);
    return (struct machine){resident, resource_limit(RLIMIT_DATA), resource_limit(RLIMIT_AS)};
}

size_t machine_anonymous_bytes(void)
{
    char text[128] = "";
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    char *rest = size > 0 ? strchr(text, ' ') : NULL; /* After the size of the address space. */
    if (!rest)
        return 0;
    size_t resident = strtoull(rest, &rest, 10);
    return (resident - strtoull(rest, NULL, 10)) * (size_t)getpagesize();
}
