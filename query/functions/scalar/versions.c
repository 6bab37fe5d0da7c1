#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <unicode/uversion.h>
#include <utf8proc.h>

#include "query/functions/scalar/scalar.h"
#include "query/functions/scalar/zone.h"

/* Each is asked of the library that is loaded, which may not be the one built against. */
void scalar_put_versions(struct buffer *out)
{
    UVersionInfo icu;
    char pcre2[64]; /* Such as "10.42 2022-12-11". */
    u_getVersion(icu);
    pcre2_config(PCRE2_CONFIG_VERSION, pcre2);
    buffer_printf(out, "ICU %d.%d, zones %s, PCRE2 %.*s, Unicode %s", icu[0], icu[1],
                  zone_rules_version(), (int)strcspn(pcre2, " "), pcre2,
                  utf8proc_unicode_version());
}
