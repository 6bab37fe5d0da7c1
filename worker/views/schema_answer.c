#include "worker/views/schema_answer.h"

#include "proto/declaration.h"

static bool put_declaration(void *context, const struct fact *fact)
{
    struct buffer *json = context;
    if (json->data[json->size - 1] != '{')
        buffer_put_byte(json, ',');
    json_put_string(json, definition_name(fact->entity));
    buffer_put_byte(json, ':');
    buffer_put(json, definition_text(fact->value));
    return true;
}

void schema_put_recorded(struct reader *reader, struct slice name, struct buffer *json)
{
    struct slice attribute = declaration_attribute(LAYER_RECORDED);
    struct buffer entity = {0};
    struct error unused;
    buffer_put_text(json, "{\"declarations\":{");
    if (!name.size) {
        reader_scan_attribute(reader, attribute, &(struct value_range){0}, put_declaration, json);
    } else if (!namespace_check(name, ERROR_USAGE, &unused)) {
        definition_put_entity(&entity, name);
        reader_scan_entity(reader, buffer_slice(&entity), attribute, slice_of(NULL, 0),
                           put_declaration, json);
    }
    buffer_put_text(json, "}}");
    buffer_free(&entity);
}
