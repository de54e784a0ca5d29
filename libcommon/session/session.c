#include "session/session.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/memory.h"
#include "capture/loader.h"
#include "sample/accounts_text.h"
#include "session/header.h"
#include "session/signals.h"
#include "session/startup.h"
#include "session/symbol_files.h"

#define TICK (100 * MILLISECOND)
#define RESET_INTERVAL (10 * SECOND) /* for a sink that holds no frames */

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
        .pipeline = {.filter = &options->filter,
                     .warnings = &session->warnings,
                     .accounts = {.is_raw = options->naming.raw,
                                  .has_largest_copies = options->stacks.max_bytes == MOST_STACK_BYTES}},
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

struct error *session_load(struct session *session, struct capture_request request, sink_opener *open_sink)
{
    struct pipeline *pipeline = &session->pipeline;

    pipeline->accounts.type = request.type;
    session->latency = request.channel.wake_interval ?: TICK;
    request.loading = &session->loading;
    request.stacks = session->options->stacks;
    request.naming = session->options->naming;
    request.naming.on_new_module = session->saver ? saver_hold : NULL;
    request.naming.context = session->saver;
    request.labels = options_label_needs(session->options);
    TRY(capture_open(session->target, session->locator, pipeline, &request, &session->capture));
    return open_sink(session->options, pipeline->symbolizer, session->output, &pipeline->sink);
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
    if (session->warnings.chars.count)
        console_warn(&session->console, text_string(&session->warnings));
    text_clear(&session->warnings);
}

static void hold_reserve(struct session *session, bool holds)
{
    if (session->reserve)
        munmap(TAKE(session->reserve), RESERVE_SIZE);
    if (!holds)
        return;

    void *reserve = mmap(NULL, RESERVE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    session->reserve = reserve == MAP_FAILED ? NULL : reserve;
}

static struct error *start(struct session *session, const char *header)
{
    SCOPED(text) struct text who = {0};

    /* It was opened early to find any fault, but is named for the time that it covers. */
    if (session->options->rotates)
        TRY(open_output(session));
    pass_on_warnings(session);
    hold_reserve(session, true);
    output_set_deferring(session->output, true);
    session->began = session->reset_at = clock_now();
    session->covers.from = session->covers.from ?: session->began;
    capture_start(session->capture);
    describe_target(&session->options->target, &who);
    console_say(&session->console, "ready: tracing %s", text_string(&who));
    session->pipeline.sink->begin(session->pipeline.sink, session->began, header,
                                  output_stream(session->output));
    TRY(output_flush(session->output));
    return session->command ? command_start(session->command) : NULL;
}

static struct error *show_status(struct session *session, uint64_t seconds)
{
    const struct accounts *accounts = &session->pipeline.accounts;
    const struct sample_type *type = &accounts->type;
    const bool is_weighted = sample_type_is_weighted(type);

    if (!session->shows_status || seconds == session->seconds_shown || output_has_backlog(session->output))
        return NULL;
    session->seconds_shown = seconds;
    TRY(capture_read_counters(session->capture));
    console_status(&session->console, "%" PRIu64 " %s%s%s in %" PRIu64 " s",
                   shown_value(type, accounts->seen), is_weighted ? shown_unit(type) : "",
                   is_weighted ? " of finished " : "", type->events, seconds);
    return NULL;
}

/* A mapping may have gone unrecorded, so no later frame can be trusted: the run ends, with a report. */
static struct error *survive_lack_of_memory(struct session *session, struct error *error)
{
    if (!error || error->code != ENOMEM)
        return error;
    error_free(error);
    hold_reserve(session, false);
    if (!session->is_out_of_memory)
        console_warn(&session->console, "out of memory, so the run ends here");
    capture_discard(session->capture);
    session->is_out_of_memory = session->is_over = session->has_failed = true;
    return NULL;
}

static struct error *reset(struct session *session)
{
    hold_reserve(session, false);
    TRY(pipeline_reset(&session->pipeline));
    TRY(capture_reset(session->capture));
    malloc_trim(0); /* or the next aggregate would find its memory taken */
    hold_reserve(session, true);
    session->reset_at = clock_now();
    return NULL;
}

static struct error *tick(struct session *session, uint64_t now)
{
    if (now - session->polled_at < TICK)
        return NULL;
    session->polled_at = now;
    /* Tables stop growing well before this. What the processes themselves make us hold cannot. */
    TRY_ALLOC(memory_anonymous() <= session->options->max_memory);
    return session->source.poll ? session->source.poll(session->source.context, &session->warnings) : NULL;
}

/* Returns at the time `until`, or sooner if the run is over. */
static struct error *collect(struct session *session, uint64_t until)
{
    const uint64_t duration = session->options->duration;
    const uint64_t deadline = duration ? session->began + duration * SECOND : UINT64_MAX;
    uint64_t due = UINT64_MAX;

    until = MIN(until, deadline);
    for (uint64_t now; !session->is_over && (now = clock_now()) < until;) {
        TRY(show_status(session, (now - session->began) / SECOND));
        if (!session->pipeline.sink->reset && now - session->reset_at > RESET_INTERVAL)
            TRY(reset(session));
        TRY(await(session, MIN(session->latency, MAX(MIN(due, until), now) - now)));
        if (signals_take(session->signals, session->command) || target_has_ended(session->target))
            session->is_over = true;
        else
            TRY(survive_lack_of_memory(session, tick(session, now) ?: capture_poll(session->capture, &due)));
        session->is_over |= pipeline_is_done(&session->pipeline);
        TRY(output_flush(session->output));
        pass_on_warnings(session);
    }
    /* Also when the tool has fallen so far behind that there was no time to wait at all. */
    session->is_over |= until == deadline || signals_take(session->signals, session->command);
    console_clear_status(&session->console);
    return NULL;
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

static struct error *write_report(struct session *session)
{
    struct pipeline *pipeline = &session->pipeline;
    const struct memory_limit limit = memory_limit();

    hold_reserve(session, false);
    TRY(capture_flush(session->capture));
    pass_on_warnings(session);
    pipeline->accounts.memory_limit = limit.name
                                          ?: limit.size < session->options->max_memory ? "`ulimit -m`"
                                                                                       : "--max-memory";
    TRY(pipeline_settle(pipeline, session->is_out_of_memory));

    const struct accounts part = accounts_since(&pipeline->accounts, &session->reported);
    const uint64_t start = session->reported_until ?: clock_to_unix(session->covers.from),
                   end = clock_to_unix(session->covers.until);

    session->reported = pipeline->accounts;
    session->reported_until = MAX(start, end);
    session->covers.from = session->covers.until;
    return pipeline->sink->write(pipeline->sink, &part, (struct time_span){start, session->reported_until},
                                 output_stream(session->output));
}

/* If it has a file of its own, the next one's is opened. */
static struct error *report_interval(struct session *session)
{
    TRY(write_report(session));
    save_symbols(session);
    TRY(session->options->rotates ? output_commit(session->output) ?: open_output(session)
                                  : output_flush(session->output));
    return reset(session);
}

static void warn_of_missing_privileges(struct session *session)
{
    SCOPED(text) struct text lines = {0};

    if (session->pipeline.accounts.ends[STACK_NO_MAPPING] || session->pipeline.accounts.ends[STACK_FILE_GONE])
        loader_describe_missing_capabilities(&lines);
    session->pipeline.accounts.may_lack_privileges = lines.chars.count;
    console_warn(&session->console, text_string(&lines));
}

static struct error *finish(struct session *session, const char *footer)
{
    const struct options *options = session->options;
    SCOPED(text) struct text details = {0};
    SCOPED(text) struct text line = {0};

    output_set_deferring(session->output, false);
    TRY(survive_lack_of_memory(session, capture_stop(session->capture)));
    hold_reserve(session, false);
    if (session->source.finish)
        TRY(session->source.finish(session->source.context, &session->warnings));
    TRY(write_report(session));
    console_clear_status(&session->console);
    if (options->format->takes_header)
        fputs(footer, output_stream(session->output));
    TRY(output_commit(session->output));
    save_symbols(session);
    symbol_files_warn(session->locator, true, &session->console);
    warn_of_missing_privileges(session);
    if (options->verbose)
        accounts_itemize(&session->pipeline.accounts, options->tool, &details);
    fputs(text_string(&details), stderr);

    accounts_describe(&session->pipeline.accounts, &line);
    options_describe_missing_keys(options, &session->pipeline, &line);
    console_say(&session->console, "%s", text_string(&line));
    return NULL;
}

struct error *session_run(struct session *session, const char *header, const char *footer)
{
    const uint64_t interval = session->options->interval * SECOND;

    TRY(start(session, header));
    for (;;) {
        const uint64_t elapsed = clock_now() - session->began;

        TRY(collect(session, interval ? session->began + (elapsed / interval + 1) * interval : UINT64_MAX));
        if (!session->is_over && output_is_backed_up(session->output)) {
            if (!session->has_merged)
                console_warn(&session->console,
                             "the reports are not being read, so the next one will cover several intervals");
            session->has_merged = true;
            continue;
        }
        session->covers.until = clock_now();
        if (session->source.before_report)
            TRY(session->source.before_report(session->source.context, session->is_over));
        if (session->is_over)
            return finish(session, footer);
        TRY(report_interval(session));
    }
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

    hold_reserve(session, false);
    pipeline_deinit(&session->pipeline);
    text_deinit(&session->warnings);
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

int session_main(const struct options *options, tool_function *tool)
{
    struct session session;

    return session_close(&session, session_open(&session, options) ?: tool(&session));
}
