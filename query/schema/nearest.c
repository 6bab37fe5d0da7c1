#include "query/schema/nearest.h"

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The "optimal string alignment" distance, keeping the last three rows of its table. */
static size_t edit_distance(struct slice a, struct slice b)
{
    size_t rows[3][NEAREST_BYTES_MAX + 1];
    for (size_t j = 0; j <= b.size; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a.size; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i - 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b.size; j++) {
            row[j] = least(least(above[j], row[j - 1]) + 1,
                           above[j - 1] + (a.data[i - 1] != b.data[j - 1]));
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                row[j] = least(row[j], rows[(i - 2) % 3][j - 2] + 1);
        }
    }
    return rows[a.size % 3][b.size];
}

void nearest_offer(struct nearest *nearest, struct slice candidate)
{
    if (candidate.size > NEAREST_BYTES_MAX || nearest->wanted.size > NEAREST_BYTES_MAX)
        return;
    size_t distance = edit_distance(nearest->wanted, candidate);
    if (*nearest->name && distance >= nearest->distance)
        return;
    nearest->distance = distance;
    slice_copy_to(nearest->name, candidate);
    nearest->name[candidate.size] = '\0';
}
