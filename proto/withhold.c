#include "proto/withhold.h"

#include "proto/declaration.h"

_Static_assert(VALUE_STRING == 0x30, "ATTRIBUTE_LITERAL spells this tag");

const char *const withhold_words[WITHHOLD_ACTION_COUNT] = {
    [WITHHOLD_LOADING] = "loading",
    [WITHHOLD_SET_ASIDE] = "set_aside",
    [WITHHOLD_IMPORTING] = "importing",
    [WITHHOLD_STILL_IMPORTING] = "still_importing",
    [WITHHOLD_IMPORT_ABANDONED] = "import_abandoned",
};

bool withheld_covers(struct slice target, struct slice attribute)
{
    struct slice name = definition_text(attribute);
    return slice_equal(name, target) || slice_equal(attribute_namespace(name), target);
}
