/* The table of results. Runs add figures from their own processes, one run at a time. */
#pragma once

#include <stdbool.h>

struct figure {
    const char *what; /* With its unit. */
    double value;
    const char *peer;
    double peer_value; /* 0 if the peer was skipped. */
    double at_least;   /* The goal for value / peer_value, if any: one of these two. */
    double at_most;
};

void report_begin(void); /* Prints the heading. Call before any run starts. */
void report(struct figure figure);
void report_alone(const char *what, double value); /* With nothing beside it. */

/* Prints the medians of the figures reported since the last call; none if a run failed. */
void report_end_row(const char *row, bool passed);
