#include "proto/origin.h"

#include "base/bytes.h"
#include "base/hash.h"
#include "proto/semantics.h"

uint32_t origin_history(uint64_t epoch)
{
    uint8_t parts[2 * sizeof epoch];
    store_le64(parts, epoch);
    store_le64(parts + sizeof epoch, hash_checksum(slice_of_text(semantics())));
    uint32_t history = (uint32_t)hash_checksum(slice_of(parts, sizeof parts));
    return history ? history : 1;
}

bool origin_decode(uint64_t word, struct origin *origin)
{
    uint64_t fields = word >> ORIGIN_CHECK_BITS;
    *origin = (struct origin){.history = (uint32_t)(fields >> ORIGIN_PAGE_BITS),
                              .page = (uint16_t)(fields % (1 << ORIGIN_PAGE_BITS))};
    return origin_encode(*origin) == word;
}
