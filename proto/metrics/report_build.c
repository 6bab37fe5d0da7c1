#include "base/invariant.h"
#include "proto/metrics/report.h"

void reports_begin(struct reports *reports, int64_t database_ms)
{
    arena_clear(&reports->arena);
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        wire__report__init(&reports->sections[i]);
        reports->sections[i].topic = (char *)section_table[i].name;
        reports->sections[i].time = database_ms;
    }
}

/* An array of `count` pointers with room for one more. It doubles at each power of two. */
static void *with_room(struct arena *arena, void *items, size_t count)
{
    if (count & (count - 1))
        return items;
    void *larger = arena_alloc(arena, (2 * count + 1) * sizeof(void *));
    return count ? memcpy(larger, items, count * sizeof(void *)) : larger;
}

static Wire__Figure *add_figure(struct reports *reports, enum metric metric)
{
    const struct metric_entry *entry = &metric_table[metric];
    Wire__Report *report = &reports->sections[entry->section];
    if (entry == metric_table || entry[-1].section != entry->section) {
        report->rows = with_room(&reports->arena, report->rows, report->n_rows);
        report->rows[report->n_rows] = arena_alloc(&reports->arena, sizeof(Wire__Row));
        wire__row__init(report->rows[report->n_rows++]);
    }
    INVARIANT(report->n_rows);
    Wire__Row *row = report->rows[report->n_rows - 1];
    Wire__Figure *added = arena_alloc(&reports->arena, sizeof *added);
    wire__figure__init(added);
    added->name = (char *)entry->key;
    row->figures = with_room(&reports->arena, row->figures, row->n_figures);
    return row->figures[row->n_figures++] = added;
}

void reports_number(struct reports *reports, enum metric metric, double number)
{
    Wire__Figure *added = add_figure(reports, metric);
    added->value_case = WIRE__FIGURE__VALUE_NUMBER;
    added->number = report_round(number);
}

void reports_count(struct reports *reports, enum metric metric, uint64_t count)
{
    reports_number(reports, metric, (double)count);
}

void reports_text(struct reports *reports, enum metric metric, struct slice text)
{
    Wire__Figure *added = add_figure(reports, metric);
    added->value_case = WIRE__FIGURE__VALUE_TEXT;
    added->text = wire_bytes(arena_copy(&reports->arena, report_clip(text, REPORT_TEXT_BYTES_MAX)));
}

void reports_histogram(struct reports *reports, enum metric metric,
                       const struct histogram *histogram)
{
    struct histogram *copy = arena_alloc(&reports->arena, sizeof *copy);
    *copy = *histogram;
    Wire__Figure *added = add_figure(reports, metric);
    added->value_case = WIRE__FIGURE__VALUE_HISTOGRAM;
    added->histogram = arena_alloc(&reports->arena, sizeof(Wire__Histogram));
    *added->histogram = histogram_to_wire(copy);
}
