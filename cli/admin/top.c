/* `freshet top`: the overview, redrawn in place. It asks over its own connection, so it works
 * wherever a client does, and through restarts. */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "base/system/clock.h"
#include "cli/command/command.h"
#include "cli/command/terminal.h"
#include "cli/output/overview.h"
#include "cli/output/show.h"

/* The alternate screen, without a cursor or wrapping. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"
#define CLEAR_LINE "\033[2K"

enum { INTERVAL_MS = 1000, STALE_MS = 3000 };

struct top {
    freshet_client *client;
    json_t *stats;
    json_t *earlier;
    bool is_asking;
    int64_t asked_at;
    int64_t answered_at;
    bool is_paused;
    freshet_error refusal;
};

static void take_answer(void *context, const freshet_event *event)
{
    struct top *top = context;
    const freshet_error *error = freshet_event_error(event);
    top->is_asking = false;
    if (error && !freshet_code_is_retryable(error->code))
        top->refusal = *error;
    if (error || top->is_paused)
        return;
    json_decref(top->earlier);
    top->earlier = top->stats;
    top->stats = json_loads(freshet_event_json(event, NULL), JSON_ALLOW_NUL, NULL);
    top->answered_at = clock_steady_ms();
}

static void put_footer(struct buffer *out, const struct top *top)
{
    int64_t age = clock_steady_ms() - top->answered_at;
    if (top->is_paused) {
        terminal_put_styled(out, STYLE_BOLD, "Paused. Space goes on, q quits.");
    } else if (top->is_asking && clock_steady_ms() - top->asked_at > STALE_MS) {
        char text[64];
        (void)snprintf(text, sizeof text, "The server has not answered for %d s.",
                       (int)(age / 1000));
        terminal_put_styled(out, STYLE_RED, text);
    } else {
        terminal_put_styled(out, STYLE_FAINT, "Space pauses, q quits.");
    }
}

static void draw(const struct top *top)
{
    struct buffer page = {0};
    struct buffer out = {0};
    size_t height = terminal_height();
    if (top->stats)
        overview_put(&page, top->stats, top->earlier, terminal_width(), height - 1);
    const char *line = buffer_text(&page);
    for (size_t row = 1; row < height; row++) {
        size_t size = strcspn(line, "\n");
        buffer_printf(&out, "\033[%zuH" CLEAR_LINE "%.*s", row, (int)size, line);
        line += size + (line[size] == '\n');
    }
    buffer_printf(&out, "\033[%zuH" CLEAR_LINE, height);
    put_footer(&out, top);
    show_flush(&out);
    buffer_free(&page);
    buffer_free(&out);
}

/* Waits for the next thing to happen. False if that is the end. */
static bool await_turn(struct top *top, int signals)
{
    struct pollfd events[] = {
        {signals, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}, {freshet_fd(top->client), POLLIN, 0}};
    int64_t left = top->asked_at + INTERVAL_MS - clock_steady_ms();
    poll(events, COUNT_OF(events),
         top->is_asking || top->is_paused ? INTERVAL_MS : (int)(left > 0 ? left : 0));
    struct signalfd_siginfo signal;
    if (events[0].revents &&
        (read(signals, &signal, sizeof signal) < 0 || signal.ssi_signo != SIGWINCH))
        return false;
    char key = 0;
    if (events[1].revents && (read(STDIN_FILENO, &key, 1) != 1 || key == 'q'))
        return false;
    top->is_paused ^= key == ' ';
    return !freshet_process(top->client, 0, &top->refusal) && !top->refusal.code;
}

static void show_until_told(struct top *top)
{
    sigset_t set;
    sigemptyset(&set);
    const int heard[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH};
    for (size_t i = 0; i < COUNT_OF(heard); i++)
        sigaddset(&set, heard[i]);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    int signals = signalfd(-1, &set, SFD_CLOEXEC);
    do {
        if (!top->is_asking && !top->is_paused &&
            top->asked_at + INTERVAL_MS <= clock_steady_ms()) {
            top->is_asking = true;
            top->asked_at = clock_steady_ms();
            freshet_command_async(top->client, "{\"command\":\"stats\"}", take_answer, top,
                                  &top->refusal);
        }
        draw(top);
    } while (await_turn(top, signals));
    close(signals);
}

static void print(const char *text)
{
    (void)fputs(text, stdout);
    (void)fflush(stdout);
}

static int run_top(const struct invocation *invocation)
{
    struct termios usual;
    if (!isatty(STDOUT_FILENO) || tcgetattr(STDIN_FILENO, &usual))
        return command_misused(invocation, "top needs a terminal; 'freshet stats' suits a pipe");
    struct top top = {.answered_at = clock_steady_ms()};
    int status = command_connect(invocation, &(freshet_options){.give_up_ms = -1}, &top.client);
    if (status)
        return status;
    struct termios by_key = usual;
    by_key.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    by_key.c_cc[VMIN] = 1;
    by_key.c_cc[VSUSP] = _POSIX_VDISABLE; /* It would leave the shell on the wrong screen. */
    tcsetattr(STDIN_FILENO, TCSANOW, &by_key);
    print(ENTER_SCREEN);
    show_until_told(&top);
    print(LEAVE_SCREEN);
    tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    freshet_close(top.client);
    json_decref(top.stats);
    json_decref(top.earlier);
    return top.refusal.code ? command_fail_client(&top.refusal) : EXIT_DONE;
}

const struct command top_command = {
    .name = "top",
    .summary = "watch workers, hot queries, slow subscribers and tenants, live",
    .details =
        "Each table has its worst row first, and what needs attention is red. LAG and BEHIND\n"
        "count positions, and LOAD is time spent evaluating. A terminal of 100 columns or more\n"
        "gets more figures. It needs the right \"operator\".\n",
    .examples = "  freshet top\n",
    .connects = true,
    .run = run_top,
};
