#include "query/syntax/place.h"

const struct place *place_in(struct arena *arena, const struct place *outer, const char *name,
                             long index)
{
    struct place *place = arena_alloc(arena, sizeof *place);
    *place = (struct place){outer, name, index};
    return place;
}

const struct place *place_at_offset(struct arena *arena, const struct place *outer, size_t offset)
{
    return place_in(arena, outer, NULL, (long)offset);
}

int place_locate(const struct place *place, struct error *error)
{
    enum { STEP_BYTES_MAX = 48 };
    for (; place; place = place->outer) {
        if (strlen(error->message) + STEP_BYTES_MAX > ERROR_MESSAGE_BYTES)
            return error_locate(error, "…");
        if (!place->name)
            error_locate(error, "at character %ld", place->index + 1);
        else if (place->index == NO_INDEX)
            error_locate(error, "%s", place->name);
        else
            error_locate(error, "%s[%ld]", place->name, place->index);
    }
    return (int)error->code;
}
