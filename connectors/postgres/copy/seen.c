#include "connectors/postgres/copy/seen.h"

#include "base/hash.h"

static int compare_hashes(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a;
    uint64_t y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static bool speaks_for(const struct seen *seen, uint64_t hash)
{
    return hash >= seen->low && hash <= seen->high;
}

void seen_sort(struct seen *seen)
{
    if (seen->hashes.count)
        qsort(seen->hashes.items, seen->hashes.count, sizeof(uint64_t), compare_hashes);
}

void seen_add(struct seen *seen, const char *name)
{
    uint64_t hash = hash_for_table(slice_of_text(name));
    if (!speaks_for(seen, hash))
        return;
    VECTOR_PUSH(&seen->hashes, hash);
    if (seen->hashes.count < seen->capacity)
        return;
    seen_sort(seen);
    seen->hashes.count /= 2;
    seen->high = seen->hashes.items[seen->hashes.count - 1];
}

bool seen_lacks(const struct seen *seen, const char *name)
{
    uint64_t hash = hash_for_table(slice_of_text(name));
    return speaks_for(seen, hash) &&
           !(seen->hashes.count &&
             bsearch(&hash, seen->hashes.items, seen->hashes.count, sizeof hash, compare_hashes));
}

bool seen_next_pass(struct seen *seen)
{
    if (seen->high == UINT64_MAX)
        return false;
    seen->low = seen->high + 1;
    seen->high = UINT64_MAX;
    seen->hashes.count = 0;
    return true;
}

void seen_free(struct seen *seen)
{
    VECTOR_FREE(&seen->hashes);
}
