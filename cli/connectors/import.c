/* `freshet import`: its options, and the order of its steps. */
#include <ctype.h>
#include <unistd.h>

#include "cli/command/command.h"
#include "cli/connectors/import_report.h"

enum { ENTITY_NAME_BYTES_MAX = 1024 };

struct flag_choice {
    const char *word;
    int meaning;
};

/* Each ends with a NULL word, whose meaning is 0. */
static const struct flag_choice types[] = {
    {"text", TYPE_TEXT}, {"number", TYPE_NUMBER}, {"time", TYPE_TIME}, {0}};
static const struct flag_choice decimal_marks[] = {{"point", '.'}, {"comma", ','}, {0}};
static const struct flag_choice separators[] = {{"comma", ','}, {"semicolon", ';'}, {"tab", '\t'},
                                                {"bar", '|'},   {"space", ' '},     {0}};

static int choose(const struct flag_choice *choice, const char *word)
{
    while (choice->word && (!word || strcmp(choice->word, word) != 0))
        choice++;
    return choice->meaning;
}

/* By its name, or as itself; 0 if it cannot be one. */
static char separator_named(const char *word)
{
    if (word && *word && !word[1] && isascii(*word) && !isalnum(*word) && !strchr("\"\r\n", *word))
        return *word;
    return (char)choose(separators, word);
}

static bool is_entity_name(const char *name)
{
    return name && *name && strlen(name) <= ENTITY_NAME_BYTES_MAX &&
           text_is_utf8(slice_of_text(name));
}

/* Splits at the last "=", since a column's name may hold one. NULL if a side is missing. */
static const char *split_assignment(const char *text, struct slice *column)
{
    const char *equals = strrchr(text, '=');
    *column = slice_of(text, equals ? (size_t)(equals - text) : 0);
    return column->size ? equals + 1 : NULL;
}

static int read_column_options(const struct invocation *invocation, struct import_options *options)
{
    const char *text;
    for (size_t i = 0; (text = command_flag_at(invocation, "type", i)); i++) {
        struct column_option option = {0};
        option.type = choose(types, split_assignment(text, &option.column));
        if (!option.type)
            return command_misused(invocation,
                                   "--type takes COLUMN=text, COLUMN=number or "
                                   "COLUMN=time, not \"%.100s\"",
                                   text);
        VECTOR_PUSH(&options->columns, option);
    }
    for (size_t i = 0; (text = command_flag_at(invocation, "ref", i)); i++) {
        struct column_option option = {.type = TYPE_REFERENCE};
        option.target = split_assignment(text, &option.column);
        if (!is_entity_name(option.target))
            return command_misused(invocation, "--ref takes COLUMN=NAME, not \"%.100s\"", text);
        VECTOR_PUSH(&options->columns, option);
    }
    return EXIT_DONE;
}

static int read_options(const struct invocation *invocation, struct import_options *options)
{
    const char *decimal = command_flag(invocation, "decimal");
    const char *separator = command_flag(invocation, "separator");
    bool has_path = invocation->operand_count && strcmp(invocation->operands[0], "-") != 0;
    *options = (struct import_options){
        .path = has_path ? invocation->operands[0] : NULL,
        .entity = command_flag(invocation, "entity"),
        .id = command_flag(invocation, "id"),
        .valid_from = command_flag(invocation, "valid-from"),
        .valid_to = command_flag(invocation, "valid-to"),
        .encoding = command_flag(invocation, "encoding"),
        .date_format = command_flag(invocation, "date-format"),
        .decimal_mark = (char)choose(decimal_marks, decimal),
        .layout.separator = separator_named(separator),
        .layout.has_row_labels = command_flag(invocation, "row-labels") != NULL,
    };
    if (!is_entity_name(options->entity))
        return command_misused(invocation,
                               "--entity NAME must say what a row is, as in --entity "
                               "album (UTF-8, at most %d bytes)",
                               ENTITY_NAME_BYTES_MAX);
    if (!invocation->operand_count && isatty(STDIN_FILENO))
        return command_misused(invocation, "expected FILE, or a pipe");
    if (decimal && !options->decimal_mark)
        return command_misused(invocation, "--decimal takes point or comma");
    if (separator && !options->layout.separator)
        return command_misused(
            invocation,
            "--separator takes comma, semicolon, tab, bar, space or one punctuation mark");
    int status =
        command_number(invocation, "header-line", 1, UINT32_MAX, &options->layout.header_line);
    return status ? status : read_column_options(invocation, options);
}

static int send_and_report(const struct invocation *invocation, struct checked_file *file)
{
    freshet_client *client;
    int status = command_connect(invocation, NULL, &client);
    if (status)
        return status;
    struct sent sent;
    struct error error;
    if (send_file(client, file, command_say, &sent, &error)) {
        status = command_fail(&error);
        report_stopped(&sent, &error);
    } else {
        report_done(file, &sent);
    }
    freshet_close(client);
    return status;
}

static int import(const struct invocation *invocation, const struct import_options *options)
{
    struct checked_file file;
    struct error error;
    int status;
    if (check_file(options, &file, &error)) {
        error_locate(&error, "%.100s", options->path ? options->path : "standard input");
        status = command_fail(&error);
    } else {
        status = send_and_report(invocation, &file);
    }
    checked_file_free(&file);
    return status;
}

static int run(const struct invocation *invocation)
{
    struct import_options options;
    int status = read_options(invocation, &options);
    if (!status)
        status = import(invocation, &options);
    VECTOR_FREE(&options.columns);
    return status;
}

static const struct flag flags[] = {
    {"entity", "NAME", "a row becomes NAME:id, with attributes :NAME/column (required)"},
    {"id", "COLUMN", "the column of ids (default: rows are numbered from 1)"},
    {"ref", "COLUMN=NAME", "turn a column's values into NAME:value; may be repeated"},
    {"type", "COLUMN=TYPE", "read a column as text, number or time; may be repeated"},
    {"valid-from", "COLUMN", "when each row starts to hold"},
    {"valid-to", "COLUMN", "when it no longer does"},
    {"encoding", "NAME", "such as windows-1252 or utf-16 (default: UTF-8)"},
    {"decimal", "MARK", "point for 1,234.5, or comma for 1.234,5"},
    {"date-format", "FORMAT", "such as %d/%m/%Y, or ms (default: ISO 8601)"},
    {"separator", "NAME", "comma, semicolon, tab, bar, space or a mark (default: found)"},
    {"row-labels", NULL, "each row starts with a cell that the header lacks"},
    {"header-line", "N", "the line of the columns' names (default: the first below any title)"},
    {0},
};

const struct command import_command = {
    .name = "import",
    .summary = "load a CSV or JSON Lines file as facts",
    .operands = "[FILE]",
    .operands_max = 1,
    .details = "The whole file is checked first, so a bad one changes nothing, and neither does\n"
               "importing a file again. It takes effect at one position, or not at all.\n"
               "A column is numbers or booleans only if every filled cell\n"
               "is one. An empty cell is no fact. Without FILE, it reads standard input.\n",
    .examples =
        "  freshet import albums.csv --entity album --id AlbumId --ref ArtistId=artist\n"
        "  freshet import permits.csv --entity permit --valid-from issued --valid-to expires\n"
        "  zcat events.jsonl.gz | freshet import --entity event --type at=time\n",
    .flags = flags,
    .connects = true,
    .run = run,
};
