#include <criterion/criterion.h>

#include "proto/resume.h"

TestSuite(resume_token, .timeout = 30);

#define TOKEN "AQAAAAAAAAACAAAAAAAAAAMAAAAAAAAABAAAAAUAAAAAAAAA__________8"

static const struct resume sample = {1, {2, 3}, 4, UINT64_MAX, 5};

Test(resume_token, has_this_text)
{
    char text[RESUME_TEXT_BYTES];
    resume_format(&sample, text);
    cr_assert_str_eq(text, TOKEN);
    struct resume parsed;
    cr_assert(resume_parse(slice_of_text(TOKEN), &parsed));
    cr_assert(parsed.position == 1 && digest_equal(parsed.digest, sample.digest) &&
              parsed.row_count == 4 && parsed.scope == 5 && parsed.mac == UINT64_MAX);
}

Test(resume_token, other_text_is_malformed)
{
    struct resume parsed;
    char text[] = TOKEN "A";
    cr_expect_not(resume_parse(slice_of_text(text), &parsed));
    cr_expect_not(resume_parse(slice_of(text, strlen(TOKEN) - 1), &parsed));
    text[9] = '/';
    cr_expect_not(resume_parse(slice_of(text, strlen(TOKEN)), &parsed));
}

Test(resume_token, the_mac_covers_each_field_and_the_key)
{
    static const struct resume edited[] = {{9, {2, 3}, 4, 0, 5},
                                           {1, {9, 3}, 4, 0, 5},
                                           {1, {2, 9}, 4, 0, 5},
                                           {1, {2, 3}, 9, 0, 5},
                                           {1, {2, 3}, 4, 0, 9}};
    uint8_t key[MAC_KEY_BYTES] = {0};
    uint64_t mac = resume_mac(&sample, key);
    cr_expect_eq(resume_mac(&(struct resume){1, {2, 3}, 4, mac, 5}, key), mac);
    for (size_t i = 0; i < COUNT_OF(edited); i++)
        cr_expect_neq(resume_mac(&edited[i], key), mac);
    key[MAC_KEY_BYTES - 1] = 1;
    cr_expect_neq(resume_mac(&sample, key), mac);
}
