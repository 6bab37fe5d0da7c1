#include "worker/datalog/policy.h"

#include "base/value.h"

enum { ATTRIBUTES_MAX = 64 };

static bool is_attribute(const json_t *json)
{
    struct slice text = json_text(json);
    return text.size && !memchr(text.data, '*', text.size - 1);
}

int policy_check_shape(json_t *policy, struct error *error)
{
    static const char *const keys[] = {"attributes", "where", "rules", "sensitive", NULL};
    const json_t *attributes = json_object_get(policy, "attributes");
    const json_t *sensitive = json_object_get(policy, "sensitive");
    const json_t *where = json_object_get(policy, "where");
    size_t count = json_array_size(attributes);
    if (json_check_keys(policy, keys, ERROR_QUERY_INVALID, error))
        return ERROR_QUERY_INVALID;
    if (count == 0 || count > ATTRIBUTES_MAX)
        return FAIL(error, ERROR_QUERY_INVALID, "a policy needs from 1 to %d \"attributes\"",
                    ATTRIBUTES_MAX);
    for (size_t i = 0; i < count; i++)
        if (!is_attribute(json_array_get(attributes, i)))
            return FAIL(error, ERROR_QUERY_INVALID,
                        "attributes[%zu]: expected an attribute, or the start of one and then *",
                        i);
    if ((sensitive && !json_is_boolean(sensitive)) || (where && !json_is_array(where)) ||
        !(where || json_is_true(sensitive)))
        return FAIL(error, ERROR_QUERY_INVALID,
                    "a policy needs \"where\", an array of clauses, or \"sensitive\": true");
    return 0;
}

/* Cuts the * off, if there is one. */
static bool take_star(struct slice *text)
{
    bool has_star = text->data[text->size - 1] == '*';
    text->size -= has_star;
    return has_star;
}

bool policy_covers(const json_t *policy, struct slice attribute)
{
    const json_t *attributes = json_object_get(policy, "attributes");
    struct buffer scratch = {0};
    struct slice name = value_text(attribute, &scratch);
    bool covers = false;
    for (size_t i = 0; !covers && i < json_array_size(attributes); i++) {
        struct slice wanted = json_text(json_array_get(attributes, i));
        bool is_prefix = take_star(&wanted) && wanted.size <= name.size;
        covers = slice_equal(wanted, is_prefix ? slice_of(name.data, wanted.size) : name);
    }
    buffer_free(&scratch);
    return covers;
}

void policy_put_pattern(struct buffer *out, const json_t *attribute)
{
    struct slice text = json_text(attribute);
    bool is_prefix = take_star(&text);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '%' || text.data[i] == '_' || text.data[i] == '\\')
            buffer_put_byte(out, '\\');
        buffer_put_byte(out, text.data[i]);
    }
    buffer_put_text(out, is_prefix ? "%" : "");
}
