#include "connectors/common/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/system/clock.h"

enum { REDRAW_MS = 100 };

struct progress progress_start(const char *label, uint64_t total)
{
    return (struct progress){label, total, isatty(STDERR_FILENO), 0};
}

void progress_update(struct progress *progress, uint64_t done, uint64_t rows)
{
    static const char bar[] = "==============================";
    const int width = sizeof bar - 1;
    if (!progress->on_terminal || clock_steady_ms() - progress->drawn_ms < REDRAW_MS)
        return;
    progress->drawn_ms = clock_steady_ms();
    fprintf(stderr, "\r%-9s ", progress->label);
    if (progress->total) {
        int percent = done < progress->total ? (int)(done * 100 / progress->total) : 100;
        fprintf(stderr, "[%-*.*s] %3d%%  ", width, width * percent / 100, bar, percent);
    }
    fprintf(stderr, "%" PRIu64 " rows\033[K", rows);
}

void progress_end(struct progress *progress)
{
    if (progress->drawn_ms)
        fputs("\r\033[K", stderr);
}
