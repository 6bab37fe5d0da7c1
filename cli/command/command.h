/* How a subcommand is declared, and what all of them share. main.c has the table. */
#pragma once

#include "base/error.h"
#include "base/system/settings.h"
#include "client-lib/freshet.h"

enum exit_status { EXIT_DONE = 0, EXIT_REFUSED = 1, EXIT_USAGE = 2 };

struct flag {
    const char *name;  /* Without the dashes. */
    const char *value; /* What --help calls its value, such as "DIR"; NULL for a switch. */
    const char *help;
};

struct invocation;

struct command {
    const char *name;
    const char *summary;  /* One line, for the list of commands. */
    const char *operands; /* For the usage line, such as "[FILE]"; may be NULL. */
    size_t operands_min;
    size_t operands_max;
    const char *details;      /* Lines for --help, each ending in a newline; may be NULL. */
    const char *examples;     /* Likewise, and indented by two spaces. */
    const struct flag *flags; /* Ends with a NULL name; may be NULL. */
    bool connects;            /* Also takes --creds and --token. */
    enum settings_scope takes_settings; /* Also takes these of the server's settings. */
    int (*run)(const struct invocation *invocation); /* Returns the exit status. */
};

/* A parsed command line. Its text lasts as long as the process. */
struct invocation {
    const struct command *command;
    char **operands;
    size_t operand_count;
    struct given_flag {
        const char *name;
        const char *value; /* "" for a switch. */
    } * flags;
    size_t flag_count;
    struct settings settings; /* If it takes them: defaults, then environment, then flags. */
};

/* Parses the arguments (argv[0] is the command's name), answers --help, and runs the command. */
int command_main(const struct command *command, int argc, char **argv);

/* The value last given for a flag, or NULL. */
const char *command_flag(const struct invocation *invocation, const char *name);

/* For a flag that may be repeated: its values by index, then NULL. */
const char *command_flag_at(const struct invocation *invocation, const char *name, size_t index);

/* --data, else FRESHET_DATA, else the server's default. */
const char *command_data_folder(const struct invocation *invocation);

/* Leaves `number` alone if the flag is absent. The rest of these return an exit status, and have
 * told the user on standard error if it is not EXIT_DONE. */
int command_number(const struct invocation *invocation, const char *name, uint64_t min,
                   uint64_t max, uint64_t *number);

/* Connects by --creds and --token, and keeps trying for a few seconds. `options` may be NULL. An
 * outage of half a minute ends the client, unless `give_up_ms` is set (negative: never). */
int command_connect(const struct invocation *invocation, const freshet_options *options,
                    freshet_client **client);

void command_say(const char *message); /* One line on standard error. */

/* Says what is wrong and points to --help: EXIT_USAGE. */
int command_misused(const struct invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* EXIT_USAGE for a usage error, else EXIT_REFUSED. */
int command_fail(const struct error *error);
int command_fail_client(const freshet_error *error);
