#include "proto/metrics/query_label.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "proto/metrics/report.h"

static void copy_clipped(char *to, size_t capacity, struct slice text)
{
    text = report_clip(text, capacity - 1);
    (void)snprintf(to, capacity, "%.*s", (int)text.size, text.size ? (const char *)text.data : "");
}

void query_label_set(struct query_label *label, struct slice name, struct slice outline)
{
    copy_clipped(label->name, sizeof label->name, name);
    copy_clipped(label->outline, sizeof label->outline, outline);
    label->key = hash_for_table(slice_of_text(label->name)) | 1;
}

void query_label_make(struct query_label *label, struct slice name, const Wire__Shape *shape)
{
    struct buffer outline = {0};
    for (size_t i = 0; i < shape->n_columns; i++) {
        buffer_put_byte(&outline, '?');
        buffer_put(&outline, slice_of_wire(shape->columns[i]));
        buffer_put_byte(&outline, ' ');
    }
    buffer_put_text(&outline, "from");
    for (size_t i = 0; i < shape->n_read_set; i++) {
        buffer_put_byte(&outline, ' ');
        buffer_put(&outline, slice_of_wire(shape->read_set[i]));
    }
    char hash[sizeof "#12345678"];
    (void)snprintf(hash, sizeof hash, "#%08" PRIx32,
                   (uint32_t)hash_checksum(buffer_slice(&outline)));
    query_label_set(label, name.size ? name : slice_of_text(hash), buffer_slice(&outline));
    buffer_free(&outline);
}
