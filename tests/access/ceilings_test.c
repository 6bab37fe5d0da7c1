#include "access/ceilings.h"

#include <criterion/criterion.h>

Test(ceilings, each_is_its_setting_unless_the_tenant_overrides_it)
{
    for (enum ceiling_kind kind = 0; kind < CEILING_COUNT; kind++) {
        struct settings settings = settings_defaults();
        struct error error;
        cr_assert_eq(settings_set(&settings, ceiling_name(kind), "77", &error), 0);
        cr_assert_eq(ceiling_limit(&settings, NULL, kind), 77);

        Wire__Ceilings own = WIRE__CEILINGS__INIT;
        ceiling_override(&own, kind, &(uint64_t){0});
        uint8_t packed[16];
        Wire__Ceilings *stored =
            wire__ceilings__unpack(NULL, wire__ceilings__pack(&own, packed), packed);
        for (enum ceiling_kind other = 0; other < CEILING_COUNT; other++)
            cr_assert_eq(ceiling_is_overridden(stored, other), other == kind);
        cr_assert_eq(ceiling_limit(&settings, stored, kind), 0);
        wire__ceilings__free_unpacked(stored, NULL);

        ceiling_override(&own, kind, NULL);
        cr_assert_eq(ceiling_limit(&settings, &own, kind), 77);
    }
}
