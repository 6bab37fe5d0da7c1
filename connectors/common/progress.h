/* A progress bar on standard error, if that is a terminal. It erases itself at the end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *label;
    uint64_t total; /* 0 if unknown. */
    bool on_terminal;
    int64_t drawn_ms; /* 0 until it is first drawn. */
};

struct progress progress_start(const char *label, uint64_t total);

/* `done` is in the unit of the total. */
void progress_update(struct progress *progress, uint64_t done, uint64_t rows);

void progress_end(struct progress *progress);
