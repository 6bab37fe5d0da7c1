#include "proto/metrics/figures.h"

#define SECTION_ENTRY(constant, name, is_list) {name, is_list},
#define FIGURE_ENTRY(section, constant, kind, key, metric, help) \
    {SECTION_##section, KIND_##kind, key, metric, help},

const struct section_entry section_table[SECTION_COUNT] = {EACH_SECTION(SECTION_ENTRY)};
const struct figure_entry figure_table[FIGURE_COUNT] = {EACH_FIGURE(FIGURE_ENTRY)};
