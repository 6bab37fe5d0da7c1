#include "connectors/postgres/catalog/lineage.h"

static void index_under(struct lineage *lineage, const char *id, json_t *record)
{
    if (!record_has(lineage->by_id, id))
        json_object_set_new(lineage->by_id, id, json_array());
    json_array_append(json_object_get(lineage->by_id, id), record);
}

void lineage_open(struct lineage *lineage, json_t *records, const struct pgcatalog *catalog)
{
    *lineage = (struct lineage){json_object(), json_object(), json_array(), catalog};
    const char *name;
    json_t *record;
    json_object_foreach (records, name, record) {
        json_t *before = json_copy(record); /* An update replaces what is read from this. */
        json_object_set_new(lineage->by_name, name, before);
        if (record_has(before, "id"))
            index_under(lineage, record_key(record_number(before, "id")).text, before);
        else if (record_has(before, "attributes") && !pgcatalog_find_named(catalog, name))
            json_array_append(lineage->unknown, before);
        const char *id;
        json_t *ignored;
        json_object_foreach (json_object_get(before, "partitions"), id, ignored)
            index_under(lineage, id, before);
    }
}

void lineage_close(struct lineage *lineage)
{
    json_decref(lineage->by_name);
    json_decref(lineage->by_id);
    json_decref(lineage->unknown);
}

/* ---- Former names */

static bool is_of(const json_t *record, const struct pgcatalog_table *table)
{
    return record_number(record, "id") == table->id;
}

/* The records whose facts the table may now have: its name's, and those of any table or partition
 * that has newly come under this name. */
static json_t *find_predecessors(const struct lineage *lineage, const struct pgcatalog_table *table)
{
    json_t *own = json_object_get(lineage->by_name, table->name);
    json_t *found = own ? json_pack("[O]", own) : json_copy(lineage->unknown);
    bool is_settled = is_of(own, table) && !record_flag(own, "isGone");
    size_t i;
    const json_t *member;
    json_array_foreach(json_object_get(table->description, "members"), i, member)
    {
        int64_t id = record_number(member, "id");
        if (is_settled && (id == table->id ||
                           record_has(json_object_get(own, "partitions"), record_key(id).text)))
            continue;
        json_array_extend(found, json_object_get(lineage->by_id, record_key(id).text));
        json_t *named = json_object_get(lineage->by_name, record_text(member, "name"));
        if (named && !record_has(named, "id"))
            json_array_append(found, named);
    }
    return found;
}

static void inherit(json_t *names, const char *name, const json_t *former)
{
    record_add(names, name);
    json_object_update(names, json_object_get(former, "formerly"));
}

/* `columns` are the table's, by name. */
static void inherit_column(json_t *columns, const char *name, const json_t *predecessor,
                           bool is_same_table)
{
    json_t *column = json_object_get(columns, name);
    json_t *names = record_part(column, "formerly");
    json_t *olds = json_object_get(predecessor, "columns");
    const json_t *namesake = json_object_get(olds, name);
    inherit(names, name, namesake);
    if (namesake && !record_flag(namesake, "isGone") &&
        (!is_same_table || records_agree(namesake, column, "number")))
        return;
    const char *old_name;
    json_t *old;
    json_object_foreach (olds, old_name, old)
        if (!record_flag(old, "isGone") &&
            (is_same_table ? records_agree(old, column, "number") : !record_has(columns, old_name)))
            inherit(names, old_name, old);
}

/* ---- Names that mean something else */

static json_t *describe(const struct pgcatalog_column *column)
{
    json_t *type = column->form.target
                       ? json_sprintf("a reference to %s by %s", column->form.target,
                                      field_type_name(column->form.type))
                       : json_string(field_type_name(column->form.type));
    json_t *described = json_pack("{s:O, s:o}", "number",
                                  json_object_get(column->description, "number"), "type", type);
    size_t i;
    const json_t *label;
    json_array_foreach(json_object_get(column->description, "labels"), i, label)
        record_add(record_part(described, "labels"), json_string_value(label));
    return described;
}

/* Why a policy that reads the name may now admit what it did not, or NULL. */
static json_t *find_doubt(const json_t *old, const json_t *column, bool is_same_table)
{
    if (!record_has(old, "type"))
        return NULL;
    if (record_flag(old, "isDoubted") ||
        (is_same_table ? !records_agree(old, column, "number") : record_flag(old, "isGone")))
        return json_string("this name now means another column than it did");
    if (!records_agree(old, column, "type"))
        return json_sprintf("it was %s, and is now %s", record_text(old, "type"),
                            record_text(column, "type"));
    const char *label;
    json_t *ignored;
    json_object_foreach (json_object_get(old, "labels"), label, ignored)
        if (record_has(column, "labels") && !record_has(json_object_get(column, "labels"), label))
            return json_sprintf("its label %s is gone", label);
    return NULL;
}

static json_t *describe_key(const struct pgcatalog_table *table)
{
    json_t *key = json_array();
    for (size_t i = 0; i < table->key_size; i++) {
        const struct pgcatalog_column *column = &table->columns[table->key[i]];
        json_array_append_new(key, json_pack("{s:s, s:O, s:s}", "name", column->name, "number",
                                             json_object_get(column->description, "number"), "type",
                                             field_type_name(column->form.type)));
    }
    return key;
}

/* Under another key the rows are other entities, so a rule that names one no longer finds it. */
static bool renames_rows(const json_t *old_key, const json_t *key, bool is_same_table)
{
    if (!json_array_size(old_key) || !json_array_size(key))
        return false;
    bool is_same = json_array_size(old_key) == json_array_size(key);
    for (size_t i = 0; is_same && i < json_array_size(key); i++) {
        const json_t *old = json_array_get(old_key, i);
        const json_t *part = json_array_get(key, i);
        is_same = records_agree(old, part, is_same_table ? "number" : "name") &&
                  records_agree(old, part, "type");
    }
    return !is_same;
}

/* The last key is remembered while there is none. A rebuilt table has its own numbers for it. */
static void keep_key(json_t *record, json_t *key, const json_t *columns, bool is_same_table)
{
    if (json_array_size(key)) {
        json_object_set(record, "key", key);
        return;
    }
    size_t i;
    json_t *part;
    json_array_foreach(json_object_get(record, "key"), i, part) if (!is_same_table)
        json_object_set_new(part, "number",
                            json_integer(record_number(
                                json_object_get(columns, record_text(part, "name")), "number")));
}

static json_t *list_partitions(const struct lineage *lineage, const json_t *record,
                               const struct pgcatalog_table *table)
{
    json_t *partitions = json_object();
    const char *id;
    json_t *member;
    size_t i;
    json_object_foreach (json_object_get(record, "partitions"), id, member)
        if (pgcatalog_find(lineage->catalog, (uint32_t)strtoul(id, NULL, 10)))
            record_add(partitions, id);
    json_array_foreach(json_object_get(table->description, "members"), i, member)
        record_add(partitions, record_key(record_number(member, "id")).text);
    json_object_del(partitions, record_key(table->id).text);
    return partitions;
}

json_t *lineage_update(const struct lineage *lineage, json_t *record,
                       const struct pgcatalog_table *table)
{
    json_t *columns = json_object();
    for (size_t i = 0; i < table->column_count; i++)
        json_object_set_new(columns, table->columns[i].name, describe(&table->columns[i]));

    size_t i;
    const char *name;
    json_t *column;
    const json_t *predecessor;
    json_t *formerly = json_object();
    json_t *predecessors = find_predecessors(lineage, table);
    json_array_foreach(predecessors, i, predecessor)
    {
        inherit(formerly, record_text(predecessor, "name"), predecessor);
        json_object_foreach (columns, name, column)
            inherit_column(columns, name, predecessor, is_of(predecessor, table));
    }
    json_decref(predecessors);
    json_object_del(formerly, table->name);

    json_t *doubts = json_object();
    json_t *olds = json_object_get(record, "columns");
    json_t *key = describe_key(table);
    bool has_new_key = renames_rows(json_object_get(record, "key"), key, is_of(record, table));
    json_object_foreach (columns, name, column) {
        json_object_del(record_part(column, "formerly"), name);
        json_object_set_new(
            doubts, name,
            has_new_key ? json_string("the table has a new key, so its rows have new names")
                        : find_doubt(json_object_get(olds, name), column, is_of(record, table)));
    }
    json_object_foreach (olds, name, column) {
        if (record_has(columns, name))
            continue;
        json_t *gone = json_copy(column);
        record_set_flag(gone, "isGone", true);
        if (!is_of(record, table))
            json_object_del(gone, "number");
        json_object_set_new(columns, name, gone);
    }
    keep_key(record, key, columns, is_of(record, table));
    json_decref(key);
    json_object_set_new(record, "columns", columns);
    json_object_set_new(record, "formerly", formerly);
    json_object_set_new(record, "partitions", list_partitions(lineage, record, table));
    json_object_set_new(record, "id", json_integer(table->id));
    return doubts;
}

/* Gives the record a copy of its columns, which may be altered. */
static json_t *own_columns(json_t *record)
{
    json_object_set_new(record, "columns", json_deep_copy(record_part(record, "columns")));
    return json_object_get(record, "columns");
}

void lineage_forget(struct lineage *lineage, json_t *record)
{
    const char *name;
    json_t *column;
    json_t *columns = own_columns(record);
    json_object_foreach (columns, name, column)
        json_object_del(column, "formerly");
    json_object_del(record, "formerly");
    json_t *before = json_object_get(lineage->by_name, record_text(record, "name"));
    json_object_set(before, "columns", columns);
    json_object_del(before, "formerly");
}

void lineage_doubt(json_t *record, const char *column)
{
    record_set_flag(json_object_get(own_columns(record), column), "isDoubted", true);
}

void lineage_list_former(const json_t *record, const char *column, json_t *attributes)
{
    json_t *tables = json_object();
    json_t *columns = json_object();
    inherit(tables, record_text(record, "name"), record);
    inherit(columns, column, json_object_get(json_object_get(record, "columns"), column));
    const char *table_name;
    const char *column_name;
    json_t *ignored;
    bool is_own = true; /* Objects keep their order. */
    json_object_foreach (tables, table_name, ignored)
        json_object_foreach (columns, column_name, ignored) {
            if (!is_own)
                json_array_append_new(attributes, json_sprintf(":%s/%s", table_name, column_name));
            is_own = false;
        }
    json_decref(tables);
    json_decref(columns);
}
