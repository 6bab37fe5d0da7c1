#include "base/invariant.h"
#include "base/value/json.h"
#include "proto/metrics/report.h"

static const Wire__Figure *find_figure(const Wire__Row *row, const struct metric_entry *entry)
{
    for (size_t i = 0; i < row->n_figures; i++)
        if (row->figures[i]->name == entry->key)
            return row->figures[i];
    INVARIANT(!"a row has every figure of its section");
}

/* The format has no escape for control characters, and `curl` may show them on a terminal, so they
 * are spelled \xNN. So is a backslash before an x, which keeps different names different. */
static void put_label_value(struct buffer *out, struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        bool looks_spelled = byte == '\\' && i + 1 < text.size && text.data[i + 1] == 'x';
        if (byte == '\n')
            buffer_put_text(out, "\\n");
        else if (byte < ' ' || byte == 0x7f || looks_spelled)
            buffer_printf(out, "\\\\x%02x", byte);
        else if (byte == '\\' || byte == '"')
            buffer_printf(out, "\\%c", byte);
        else
            buffer_put_byte(out, byte);
    }
}

/* Each label is followed by a comma. */
static void put_labels(struct buffer *out, enum section section, const Wire__Row *row)
{
    for (const struct metric_entry *entry = metric_table; entry < metric_table + METRIC_COUNT;
         entry++) {
        if (entry->section == section && entry->kind == KIND_LABEL) {
            buffer_printf(out, "%s=\"", entry->prometheus_name);
            put_label_value(out, slice_of_wire(find_figure(row, entry)->text));
            buffer_put_text(out, "\",");
        }
    }
}

static void put_sample(struct buffer *out, const char *metric, const char *suffix,
                       const struct buffer *labels, double number)
{
    buffer_printf(out, "%s%s", metric, suffix);
    if (labels->size)
        buffer_printf(out, "{%.*s}", (int)labels->size - 1, labels->data);
    buffer_put_byte(out, ' ');
    json_put_real(out, number);
    buffer_put_byte(out, '\n');
}

static void put_histogram_samples(struct buffer *out, const char *metric, struct buffer *labels,
                                  const Wire__Histogram *histogram)
{
    size_t own_size = labels->size;
    uint64_t count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        buffer_put_text(labels, i < HISTOGRAM_BOUNDS ? "le=\"" : "le=\"+Inf");
        if (i < HISTOGRAM_BOUNDS)
            json_put_real(labels, (double)histogram_bounds_us[i] / SECOND_US);
        buffer_put_text(labels, "\",");
        put_sample(out, metric, "_bucket", labels, (double)(count += histogram->counts[i]));
        labels->size = own_size;
    }
    put_sample(out, metric, "_sum", labels, (double)histogram->sum_us / SECOND_US);
    put_sample(out, metric, "_count", labels, (double)count);
}

void reports_put_prometheus(struct buffer *out, const struct reports *reports)
{
    static const char *const types[] = {
        [KIND_GAUGE] = "gauge", [KIND_COUNTER] = "counter", [KIND_HISTOGRAM] = "histogram"};
    struct buffer labels = {0};
    for (const struct metric_entry *entry = metric_table; entry < metric_table + METRIC_COUNT;
         entry++) {
        if (!types[entry->kind])
            continue;
        buffer_printf(out, "# HELP %s %s.\n# TYPE %s %s\n", entry->prometheus_name, entry->help,
                      entry->prometheus_name, types[entry->kind]);
        const Wire__Report *report = &reports->sections[entry->section];
        for (size_t i = 0; i < report->n_rows; i++) {
            const Wire__Figure *figure = find_figure(report->rows[i], entry);
            buffer_clear(&labels);
            put_labels(&labels, entry->section, report->rows[i]);
            if (entry->kind == KIND_HISTOGRAM)
                put_histogram_samples(out, entry->prometheus_name, &labels, figure->histogram);
            else
                put_sample(out, entry->prometheus_name, "", &labels, figure->number);
        }
    }
    buffer_free(&labels);
}
