#include "cli/command/command.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/system/log.h"
#include "base/vector.h"
#include "cli/command/terminal.h"
#include "client-lib/common/errors.h"

enum {
    FIRST_OPTION = 256, /* What getopt_long() returns for our first; past every letter. */
    HELP_COLUMN = 26,
};

static const struct flag connection_flags[] = {
    {"creds", "FILE", "default: $FRESHET_CREDS, or ./freshet-data/admin.creds"},
    {"token", "TOKEN", "default: $FRESHET_TOKEN, or the one in the creds file"},
    {0},
};

static void say(const char *command, const char *message)
{
    struct buffer line = {0};
    terminal_put_text(&line, slice_of_text(message));
    (void)fprintf(stderr, "freshet%s%s: %s\n", *command ? " " : "", command, buffer_text(&line));
    buffer_free(&line);
}

void command_say(const char *message)
{
    say("", message);
}

int command_misused(const struct invocation *invocation, const char *format, ...)
{
    char message[ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    say(invocation->command->name, message);
    (void)fprintf(stderr, "Try 'freshet %s --help'.\n", invocation->command->name);
    return EXIT_USAGE;
}

int command_fail(const struct error *error)
{
    if (error->code == ERROR_USAGE) {
        say("", error->message);
        return EXIT_USAGE;
    }
    struct error named = *error;
    error_locate(&named, "%s", error_name(error->code));
    say("", named.message);
    return EXIT_REFUSED;
}

int command_fail_client(const freshet_error *error)
{
    struct error imported = error_import(error);
    return command_fail(&imported);
}

static void put_flags_help(struct buffer *out, const struct flag *flag)
{
    for (; flag && flag->name; flag++) {
        size_t start = out->size;
        buffer_printf(out, "  --%s %s", flag->name, flag->value ? flag->value : "");
        int width = (int)(out->size - start);
        if (width >= HELP_COLUMN)
            buffer_printf(out, "\n%*s%s\n", HELP_COLUMN, "", flag->help);
        else
            buffer_printf(out, "%*s%s\n", HELP_COLUMN - width, "", flag->help);
    }
}

static void print_help(const struct command *command)
{
    struct buffer out = {0};
    buffer_printf(&out, "Usage: freshet %s [OPTION]... %s\n\n%c%s.\n", command->name,
                  command->operands ? command->operands : "", toupper(command->summary[0]),
                  command->summary + 1);
    if (command->details)
        buffer_printf(&out, "\n%s", command->details);
    buffer_put_text(&out, "\nOptions:\n");
    put_flags_help(&out, command->flags);
    put_flags_help(&out, command->connects ? connection_flags : NULL);
    settings_put_help(&out, command->takes_settings);
    put_flags_help(&out, (const struct flag[]){{"help", NULL, "show this text"}, {0}});
    if (command->examples)
        buffer_printf(&out, "\nExamples:\n%s", command->examples);
    (void)fputs(buffer_text(&out), stdout);
    buffer_free(&out);
}

typedef VECTOR(struct option) option_list;

static void add_option(option_list *options, const char *name, bool has_value)
{
    struct option option = {name, has_value, NULL, FIRST_OPTION + (int)options->count};
    VECTOR_PUSH(options, option);
}

static void add_flags(option_list *options, const struct flag *flag)
{
    for (; flag && flag->name; flag++)
        add_option(options, flag->name, flag->value != NULL);
}

static option_list list_options(const struct command *command)
{
    option_list options = {0};
    add_flags(&options, command->flags);
    add_flags(&options, command->connects ? connection_flags : NULL);
    for (size_t i = 0; settings_name(i); i++)
        if (settings_is_within(i, command->takes_settings))
            add_option(&options, settings_name(i), true);
    add_option(&options, "help", false);
    VECTOR_PUSH(&options, (struct option){0});
    return options;
}

static int parse_flags(struct invocation *invocation, const struct option *options, int argc,
                       char **argv)
{
    for (int found; (found = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        const char *word = argv[optind - 1];
        int name_size = (int)strcspn(word, "="); /* What follows may be a token. */
        if (found == ':')
            return command_misused(invocation, "%s needs a value", word);
        if (found == '?' && optopt >= FIRST_OPTION)
            return command_misused(invocation, "%.*s takes no value", name_size, word);
        if (found == '?' && optopt)
            return command_misused(invocation, "unknown option -%c", optopt);
        if (found == '?')
            return command_misused(invocation, "unknown option %.*s", name_size, word);
        const char *name = found == 'h' ? "help" : options[found - FIRST_OPTION].name;
        invocation->flags = memory_resize(invocation->flags,
                                          (invocation->flag_count + 1) * sizeof *invocation->flags);
        invocation->flags[invocation->flag_count++] =
            (struct given_flag){name, optarg ? optarg : ""};
    }
    invocation->operands = argv + optind;
    invocation->operand_count = (size_t)(argc - optind);
    return EXIT_DONE;
}

static int read_settings(struct invocation *invocation)
{
    struct error error;
    invocation->settings = settings_defaults();
    if (settings_read_environment(&invocation->settings, &error))
        return command_misused(invocation, "%s", error.message);
    for (size_t i = 0; settings_name(i); i++) {
        const char *text = command_flag(invocation, settings_name(i));
        if (text && settings_set(&invocation->settings, settings_name(i), text, &error))
            return command_misused(invocation, "%s", error.message);
    }
    if (log_set_level(invocation->settings.log_level, &error))
        return command_misused(invocation, "%s", error.message);
    return EXIT_DONE;
}

static int run_parsed(struct invocation *invocation)
{
    const struct command *command = invocation->command;
    if (command_flag(invocation, "help")) {
        print_help(command);
        return EXIT_DONE;
    }
    if (invocation->operand_count < command->operands_min)
        return command_misused(invocation, "expected %s", command->operands);
    if (invocation->operand_count > command->operands_max)
        return command_misused(invocation, "unexpected argument \"%.100s\"",
                               invocation->operands[command->operands_max]);
    int status = command->takes_settings ? read_settings(invocation) : EXIT_DONE;
    return status ? status : command->run(invocation);
}

int command_main(const struct command *command, int argc, char **argv)
{
    struct invocation invocation = {.command = command};
    option_list options = list_options(command);
    int status = parse_flags(&invocation, options.items, argc, argv);
    VECTOR_FREE(&options);
    if (!status)
        status = run_parsed(&invocation);
    free(invocation.flags);
    return status;
}

const char *command_flag_at(const struct invocation *invocation, const char *name, size_t index)
{
    for (size_t i = 0; i < invocation->flag_count; i++)
        if (strcmp(invocation->flags[i].name, name) == 0 && index-- == 0)
            return invocation->flags[i].value;
    return NULL;
}

const char *command_flag(const struct invocation *invocation, const char *name)
{
    for (size_t i = invocation->flag_count; i-- > 0;)
        if (strcmp(invocation->flags[i].name, name) == 0)
            return invocation->flags[i].value;
    return NULL;
}

const char *command_data_folder(const struct invocation *invocation)
{
    const char *folder = command_flag(invocation, "data");
    folder = folder ? folder : getenv("FRESHET_DATA");
    return folder ? folder : settings_defaults().data;
}

int command_number(const struct invocation *invocation, const char *name, uint64_t min,
                   uint64_t max, uint64_t *number)
{
    const char *text = command_flag(invocation, name);
    if (!text)
        return EXIT_DONE;
    char *end;
    errno = 0;
    uint64_t parsed = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || parsed < min || parsed > max)
        return command_misused(
            invocation, "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%.100s\"",
            name, min, max, text);
    *number = parsed;
    return EXIT_DONE;
}
