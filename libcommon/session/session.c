#include "session/session.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/memory.h"
#include "capture/privileges.h"
#include "formats/rotation.h"
#include "sample/accounts_text.h"
#include "session/header.h"
#include "session/label_use.h"
#include "session/signals.h"
#include "session/startup.h"
#include "session/symbol_files.h"

#define TICK (100 * MILLISECOND)

enum {
    RESERVE_SIZE = 16 << 20,
    FEWEST_DESCRIPTORS = 36,
};

__attribute__((format(printf, 2, 0))) static int print_libbpf_log(enum libbpf_print_level level,
                                                                  const char *format, va_list arguments)
{
    (void)level;
    return vfprintf(stderr, format, arguments);
}

static struct error *open_output(struct session *session)
{
    const struct options *options = session->options;

    output_free(TAKE(session->output));
    if (options->rotates)
        TRY(rotation_name(options->output_path, clock_to_unix(clock_now()), &session->output_name));
    return output_open(options->rotates ? text_string(&session->output_name) : options->output_path,
                       session->signals, &session->output);
}

static struct error *session_open(struct session *session, const struct options *options)
{
    const bool report_is_piped = output_path_is_stdout(options->output_path) && !isatty(STDOUT_FILENO);

    *session = (struct session){
        .options = options,
        .console = console_open(options->tool, options->quiet),
        .signals = -1,
        .loading.types = -1,
        .accounts = {.unit = options->unit,
                     .counts_time = options->style.counts_time,
                     .is_raw = options->naming.raw,
                     .has_largest_copies = options->stacks.max_bytes == MOST_STACK_BYTES},
    };
    reserve_standard_descriptors();
    libbpf_set_print(options->shows_libbpf_log ? print_libbpf_log : NULL);
    /* A command has the terminal to itself. */
    session->shows_status = session->console.is_terminal && !options->target.command;
    TRY(clock_init());
    if (options->target.command)
        TRY(command_prepare(options->target.command, report_is_piped, &session->command));
    /* A core file would hold the targets' stacks. RLIMIT_CORE does not stop one that goes to a pipe. */
    prctl(PR_SET_DUMPABLE, 0);
    adjust_process_settings();
    memory_set_limit(options->max_memory);
    /* With fewer, libbpf's checks of the kernel's features fail first, and give a false cause. */
    if (getdtablesize() < FEWEST_DESCRIPTORS)
        return error_errno(EMFILE, "cannot start");
    TRY(signals_open(session->command, &session->signals));
    TRY(open_output(session));
    TRY(loading_init(&session->loading));
    TRY(target_open(&options->target, session->command ? command_pid(session->command) : 0,
                    &session->target));
    TRY(symbol_files_open(options, &session->console, &session->locator));
    return options->save_directory ? saver_new(options->save_directory, session->locator, &session->saver)
                                   : NULL;
}

struct error *session_load(struct session *session, struct capture_request request)
{
    request.loading = &session->loading;
    request.stacks = session->options->stacks;
    request.naming = session->options->naming;
    request.naming.on_new_module = session->saver ? saver_hold : NULL;
    request.naming.context = session->saver;
    request.labels = label_needs_of(session->options);
    TRY(capture_open(&request, session->target, session->locator, &session->capture));
    session->symbolizer = capture_symbolizer(session->capture);
    return NULL;
}

struct error *session_read_counters(struct session *session)
{
    struct accounts *accounts = &session->accounts;
    uint64_t counters[COUNTER_COUNT];

    TRY(capture_counters(session->capture, counters));
    accounts->mapping_overflows = capture_mapping_overflows(session->capture);
    accounts->seen = counters[COUNTER_SEEN];
    accounts->in_kernel = counters[COUNTER_IN_KERNEL];
    accounts->sampled = counters[COUNTER_SAMPLED];
    _Static_assert(COUNTER_COUNT - COUNTER_NO_STORAGE == MISS_COUNT, "each miss has a counter");
    memcpy(accounts->missed, &counters[COUNTER_NO_STORAGE], sizeof(accounts->missed));
    accounts->filtered += counters[COUNTER_FILTERED] - session->filtered_in_kernel;
    session->filtered_in_kernel = counters[COUNTER_FILTERED];
    accounts->lost[LOSS_BUFFER_FULL] = counters[COUNTER_BUFFER_FULL];
    accounts->lost[LOSS_NO_WORKSPACE] = counters[COUNTER_NO_WORKSPACE];
    accounts->lost[LOSS_RESUME_MISSED] = counters[COUNTER_RESUME_MISSED];
    return NULL;
}

/* Sleeps until there is something to do. Fails only if the report cannot be written. */
static struct error *await(const struct session *session, uint64_t timeout)
{
    struct pollfd fds[] = {
        {.fd = output_fd(session->output), .events = output_has_backlog(session->output) ? POLLOUT : 0},
        {.fd = session->signals, .events = POLLIN},
        {.fd = capture_fd(session->capture), .events = POLLIN},
        {.fd = target_exit_fd(session->target), .events = POLLIN},
    };

    ppoll(fds, ARRAY_SIZE(fds), &(struct timespec){.tv_nsec = (long)timeout}, NULL);
    if (fds[0].revents & (POLLERR | POLLHUP))
        return error_errno(EPIPE, "cannot write the report");
    return fds[0].revents ? output_flush(session->output) : NULL;
}

static void pass_on_warnings(struct session *session)
{
    struct text *warnings = capture_warnings(session->capture);

    if (warnings->chars.count)
        console_warn(&session->console, text_string(warnings));
    text_clear(warnings);
}

void session_hold_reserve(struct session *session, bool holds)
{
    if (session->reserve)
        munmap(TAKE(session->reserve), RESERVE_SIZE);
    if (!holds)
        return;

    void *reserve = mmap(NULL, RESERVE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    session->reserve = reserve == MAP_FAILED ? NULL : reserve;
}

struct error *session_start(struct session *session, const char *header)
{
    SCOPED(text) struct text who = {0};

    pass_on_warnings(session);
    session_hold_reserve(session, true);
    output_set_deferring(session->output, true);
    session->began = clock_now();
    capture_start(session->capture);
    describe_target(&session->options->target, &who);
    console_say(&session->console, "ready: tracing %s", text_string(&who));
    if (header) {
        fputs(header, output_stream(session->output));
        TRY(output_flush(session->output));
    }
    return session->command ? command_start(session->command) : NULL;
}

static struct error *show_status(struct session *session, uint64_t seconds)
{
    const struct accounts *accounts = &session->accounts;

    if (!session->shows_status || seconds == session->seconds_shown || output_has_backlog(session->output))
        return NULL;
    session->seconds_shown = seconds;
    TRY(session_read_counters(session));
    console_status(&session->console, "%" PRIu64 " %s in %" PRIu64 " s",
                   accounts->counts_time ? to_microseconds(accounts->seen) : accounts->seen,
                   accounts->counts_time ? "us of finished waits" : accounts->unit, seconds);
    return NULL;
}

/* A mapping may have gone unrecorded, so no later frame can be trusted: the run ends, with a report. */
static struct error *survive_lack_of_memory(struct session *session, struct error *error)
{
    if (!error || error->code != ENOMEM)
        return error;
    error_free(error);
    session_hold_reserve(session, false);
    if (!session->is_out_of_memory)
        console_warn(&session->console, "out of memory, so the run ends here");
    session->is_out_of_memory = session->is_over = session->has_failed = true;
    return NULL;
}

static struct error *tick(struct session *session, uint64_t now)
{
    if (now - session->polled_at < TICK)
        return NULL;
    session->polled_at = now;
    /* Tables stop growing well before this. What the processes themselves make us hold cannot. */
    TRY_ALLOC(memory_anonymous() <= session->options->max_memory);
    return session->poll_hooks ? session->poll_hooks(session->hooks, capture_warnings(session->capture))
                               : NULL;
}

struct error *session_collect(struct session *session, uint64_t until)
{
    const uint64_t duration = session->options->duration;
    const uint64_t deadline = duration ? session->began + duration * SECOND : UINT64_MAX;
    bool busy = false;

    until = MIN(until, deadline);
    for (uint64_t now; !session->is_over && (now = clock_now()) < until;) {
        TRY(show_status(session, (now - session->began) / SECOND));
        TRY(await(session, busy ? 0 : MIN(TICK, until - now)));
        if (signals_take(session->signals, session->command) || target_has_ended(session->target))
            session->is_over = true;
        else
            TRY(survive_lack_of_memory(session, tick(session, now) ?: capture_poll(session->capture, &busy)));
        pass_on_warnings(session);
    }
    /* Also when the tool has fallen so far behind that there was no time to wait at all. */
    session->is_over |= until == deadline || signals_take(session->signals, session->command);
    console_clear_status(&session->console);
    return NULL;
}

struct error *session_labels(struct session *session, struct bytes *record, const struct label_set **labels)
{
    TRY(capture_labels(session->capture, record, labels));
    return note_label_keys(&session->label_keys, *labels);
}

/* The report is worth having without them, so a failure here is a warning and spoils only the exit status. */
static void save_symbols(struct session *session)
{
    SCOPED(text) struct text warnings = {0};

    if (session->saver)
        saver_flush(session->saver, &warnings);
    console_warn(&session->console, text_string(&warnings));
    session->has_failed |= warnings.chars.count > 0;
}

struct error *session_next_report(struct session *session)
{
    save_symbols(session);
    if (!session->options->rotates)
        return output_flush(session->output);
    TRY(output_commit(session->output));
    return open_output(session);
}

struct error *session_stop(struct session *session)
{
    if (session->count_skipped)
        session->accounts.skipped = session->count_skipped(session->hooks);
    output_set_deferring(session->output, false);
    TRY(survive_lack_of_memory(session, capture_stop(session->capture)));
    session_hold_reserve(session, false);
    if (session->finish_hooks)
        TRY(session->finish_hooks(session->hooks, capture_warnings(session->capture)));
    pass_on_warnings(session);
    return session_read_counters(session);
}

void session_settle(struct session *session)
{
    struct accounts *accounts = &session->accounts;
    const uint64_t accounted = accounts->reported + accounts->filtered + accounts_lost(accounts);

    if (session->is_out_of_memory) {
        accounts->ran_out_of_memory = true;
        accounts->lost[LOSS_NO_MEMORY] += accounts->seen - MIN(accounts->seen, accounted);
        accounts->needs.memory = 2 * memory_limit().size;
    }

    const struct memory_limit limit = memory_limit();
    accounts->memory_limit = limit.name
                                 ?: limit.size < session->options->max_memory ? "`ulimit -m`"
                                                                              : "--max-memory";
}

static void warn_of_missing_privileges(struct session *session)
{
    SCOPED(text) struct text lines = {0};

    if (session->accounts.ends[STACK_NO_MAPPING] || session->accounts.ends[STACK_FILE_GONE])
        privileges_describe_reach(&lines);
    session->accounts.may_lack_privileges = lines.chars.count;
    console_warn(&session->console, text_string(&lines));
}

struct error *session_finish(struct session *session)
{
    const struct options *options = session->options;
    SCOPED(text) struct text details = {0};
    SCOPED(text) struct text line = {0};

    console_clear_status(&session->console);
    TRY(output_commit(session->output));
    save_symbols(session);
    symbol_files_warn(session->locator, true, &session->console);
    warn_of_missing_privileges(session);
    if (options->verbose)
        accounts_itemize(&session->accounts, options->tool, &details);
    fputs(text_string(&details), stderr);

    accounts_describe(&session->accounts, &line);
    describe_missing_keys(options, &session->label_keys, &line);
    console_say(&session->console, "%s", text_string(&line));
    return NULL;
}

/* The command is never killed for us:
 * if it outlasts the run, we stay to pass on signals and its exit status. */
static int await_command(struct session *session)
{
    while (!target_has_ended(session->target)) {
        struct pollfd fds[] = {
            {.fd = session->signals, .events = POLLIN},
            {.fd = target_exit_fd(session->target), .events = POLLIN},
        };

        poll(fds, ARRAY_SIZE(fds), -1);
        signals_take(session->signals, session->command);
    }
    return command_wait(session->command);
}

static int session_close(struct session *session, struct error *error)
{
    console_clear_status(&session->console);
    int status = conclude(session->options->tool, error) ?: session->has_failed;

    session_hold_reserve(session, false);
    accounts_deinit(&session->accounts);
    interner_deinit(&session->label_keys);
    capture_free(session->capture);
    saver_free(session->saver);
    loading_deinit(&session->loading);
    locator_free(session->locator);
    output_free(session->output);
    text_deinit(&session->output_name);
    if (session->command && command_is_running(session->command)) {
        const int its_status = await_command(session);

        status = status ?: its_status;
    }
    command_free(session->command);
    target_free(session->target);
    close_if_open(&session->signals);
    return status;
}

int session_main(const struct command_line *line, int argc, char **argv, struct options *options,
                 struct error *(*tool)(struct session *session))
{
    struct session session;
    bool answered = false;
    struct error *error = arguments_parse(line, argc, argv, options, &options->target.command, &answered);
    const int status = error || answered
                           ? conclude(options->tool, error)
                           : session_close(&session, session_open(&session, options) ?: tool(&session));

    options_deinit(options);
    return status;
}
