#include "proto/metrics/metric_table.h"

#define SECTION_ENTRY(constant, name, is_list) {name, is_list},
#define METRIC_ENTRY(section, constant, kind, key, name, help) \
    {SECTION_##section, KIND_##kind, key, name, help},

const struct section_entry section_table[SECTION_COUNT] = {EACH_SECTION(SECTION_ENTRY)};
const struct metric_entry metric_table[METRIC_COUNT] = {EACH_METRIC(METRIC_ENTRY)};
