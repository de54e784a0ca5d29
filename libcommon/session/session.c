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
#include "labels/resource_attributes.h"
#include "sample/accounts_text.h"
#include "session/header.h"
#include "session/metrics_file.h"
#include "session/pushing.h"
#include "session/recorder.h"
#include "session/signals.h"
#include "session/startup.h"
#include "session/symbol_files.h"

#define TICK (100 * MILLISECOND)
#define RELAXED_TICK (250 * MILLISECOND) /* a wakeup finds the caches cold, so fewer cost less */
#define LEAST_BATCHING_TIME (10 * MILLISECOND)
#define MOST_BATCHING_TIME (20 * MILLISECOND)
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
    if (options->recorder.span) /* which writes its own files */
        return output_open("/dev/null", session->signals, &session->output);
    if (options->rotates)
        TRY(rotation_name(options->output_path, clock_to_unix(clock_now()), &session->output_name));
    return output_open(options->rotates ? text_string(&session->output_name) : options->output_path,
                       session->signals, &session->output);
}

/* As in "-p 20047 20048". Small numbers are always alive, as init and the kernel's threads. */
static void warn_if_duration_is_pid(struct session *session)
{
    const struct options *options = session->options;
    const char *number = options->duration_operand;
    const uint32_t id = (uint32_t)(options->duration / SECOND);
    const int proc = target_proc(session->target);
    struct process_stat stat;
    uint32_t pid;

    if (!number || number[strspn(number, "0123456789")] || options->target.command ||
        !procfs_process_of(proc, id, &pid) || (pid != id && !options->target.tids.count) || pid == 1 ||
        pid == (uint32_t)getpid() || !procfs_read_stat(proc, id, &stat) || stat.is_kernel_thread)
        return;
    text_printf(&session->warnings, "%u is taken as the duration, but is also the %s of ", id,
                options->target.tids.count ? "tid" : "pid");
    text_append_escaped(&session->warnings, stat.name);
    text_printf(&session->warnings, "; list ids after %s with commas, or write %us\n",
                options->target.tids.count ? options->tid_flag : "-p", id);
}

struct error *session_add_consumer(struct session *session, struct report_consumer consumer)
{
    if (VECTOR_PUSH(&session->consumers, consumer))
        return NULL;
    if (consumer.free)
        consumer.free(consumer.context);
    return error_no_memory();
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
    TRY(signals_open(session->command, options->recorder.span, &session->signals));
    TRY(open_output(session));
    if (options->push.url)
        TRY(pushing_start(session));
    TRY(loading_init(&session->loading));
    TRY(target_open(&options->target, session->command ? command_pid(session->command) : 0,
                    &session->target));
    warn_if_duration_is_pid(session);
    if (options->recorder.span)
        TRY(recorder_attach(session));
    TRY(symbol_files_open(options, &session->console, &session->locator));
    return options->save_directory ? saver_new(options->save_directory, session->locator, &session->saver)
                                   : NULL;
}

/* Of the processes that are running already. The capture tells the sink of later ones. */
static struct error *watch_titles_and_services(const struct session *session, struct sink *sink)
{
    const int proc = target_proc(session->target);
    SCOPED(label_set) struct label_set given = {0};
    AUTO_VECTOR struct pid_list pids = {0};

    if (options_export(session->options)) {
        /* So that a mistake there does not wait for the first report. */
        TRY(resource_attributes_of_tool(&given));
        TRY(services_new(proc, &sink->services));
    }
    if (session->options->style.wide)
        TRY(process_titles_new(proc, &sink->titles));
    if (sink->services || sink->titles)
        TRY(target_list_running(session->target, &pids));
    VECTOR_FOR_EACH (pid, &pids) {
        if (sink->services)
            TRY(services_watch(sink->services, *pid));
        if (sink->titles)
            TRY(process_titles_watch(sink->titles, *pid, false));
    }
    return NULL;
}

struct error *session_load(struct session *session, struct capture_request request, sink_opener *open_sink)
{
    struct pipeline *pipeline = &session->pipeline;

    pipeline->accounts.type = request.type;
    request.loading = &session->loading;
    request.stacks = session->options->stacks;
    pipeline->wait_kinds.are_told = request.type.has_state && options_tell_wait_kinds(session->options);
    pipeline->wait_kinds.hides_kernel_stacks = !request.stacks.kernel;
    request.stacks.kernel |= pipeline->wait_kinds.are_told;
    request.naming = session->options->naming;
    request.naming.on_new_module = session->saver ? saver_hold : NULL;
    request.naming.context = session->saver;
    request.naming.keeps_identities = options_export(session->options);
    request.labels = options_label_needs(session->options);
    request.is_always_on =
        session->options->push.url || session->options->recorder.span || session->options->max_cpu > 0;
    /* In that time a CPU gives one sample at most. */
    if (request.is_always_on && request.type.period >= LEAST_BATCHING_TIME)
        session->batching_time = request.batching_time = MIN(request.type.period, MOST_BATCHING_TIME);
    session->latency = request.channel.wake_interval ?: (session->batching_time ? RELAXED_TICK : TICK);
    request.needs_times = session->options->timeline;
    TRY(capture_open(session->target, session->locator, pipeline, &request, &session->capture));
    TRY(open_sink(session->options, pipeline->symbolizer, session->output, &pipeline->sink));
    return watch_titles_and_services(session, pipeline->sink);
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
    if (session->batching_time && fds[2].revents)
        nanosleep(&(struct timespec){.tv_nsec = (long)MIN(timeout, session->batching_time)}, NULL);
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
    TRY(metrics_file_start(session));
    pass_on_warnings(session);
    hold_reserve(session, true);
    output_set_deferring(session->output, true);
    session->began = session->reset_at = clock_now();
    session->covers.from = session->covers.from ?: session->began;
    capture_start(session->capture);
    describe_target(&session->options->target, &who);
    target_describe_found(session->target, &who);
    if (session->options->duration)
        text_printf(&who, " for %.13g s", (double)session->options->duration / SECOND);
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
    console_status(&session->console, "%" PRIu64 " %s%s%s in %" PRIu64 " s%s",
                   shown_value(type, accounts->seen), is_weighted ? shown_unit(type) : "",
                   is_weighted ? " of finished " : "", type->events, seconds, text_string(&session->remark));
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
    TRY_ALLOC(!memory_anonymous_exceeds(session->options->max_memory));
    governor_poll(&session->governor, now, &session->warnings);
    metrics_file_poll(session, now);
    if (session->pipeline.sink->titles)
        process_titles_poll(session->pipeline.sink->titles);
    VECTOR_FOR_EACH (consumer, &session->consumers)
        if (consumer->poll)
            TRY(consumer->poll(consumer->context, &session->warnings));
    return session->source.poll ? session->source.poll(session->source.context, &session->warnings) : NULL;
}

/* True if one ends the run. */
static bool take_signals(struct session *session)
{
    return signals_take(session->signals, session->command,
                        session->options->recorder.span ? &session->is_signalled : NULL);
}

/* Returns at the time `until`, or sooner if the run or the interval is over. */
static struct error *collect(struct session *session, uint64_t until)
{
    const uint64_t duration = session->options->duration;
    const uint64_t deadline = duration ? session->began + duration : UINT64_MAX;
    uint64_t due = UINT64_MAX;

    until = MIN(until, deadline);
    for (uint64_t now; !session->is_over && !session->ends_interval && (now = clock_now()) < until;) {
        TRY(show_status(session, (now - session->began) / SECOND));
        if (!session->pipeline.sink->reset && now - session->reset_at > RESET_INTERVAL)
            TRY(reset(session));
        TRY(await(session, MIN(session->latency, MAX(MIN(due, until), now) - now)));
        if (take_signals(session) || target_has_ended(session->target))
            session->is_over = true;
        else
            TRY(survive_lack_of_memory(session, tick(session, now) ?: capture_poll(session->capture, &due)));
        session->is_over |= pipeline_is_done(&session->pipeline);
        TRY(output_flush(session->output));
        pass_on_warnings(session);
    }
    /* Also when the tool has fallen so far behind that there was no time to wait at all. */
    session->is_over |= (until == deadline && !session->ends_interval) || take_signals(session);
    session->ends_interval = false;
    console_clear_status(&session->console);
    return NULL;
}

/* The report is worth having without them, so a failure here is a warning and spoils only the exit status. */
static void save_symbols(struct session *session)
{
    SCOPED(text) struct text warnings = {0};

    if (session->saver)
        session->has_failed |= !saver_flush(session->saver, &warnings);
    console_warn(&session->console, text_string(&warnings));
}

static struct error *hand_over(struct session *session, const struct accounts *accounts,
                               struct time_span covers)
{
    struct sink *sink = session->pipeline.sink;

    VECTOR_FOR_EACH (consumer, &session->consumers) {
        if (!consumer->take)
            continue;

        const struct report report = aggregate_sink_report(sink, accounts, covers);
        TRY(consumer->take(consumer->context, &report, &session->warnings));
    }
    pass_on_warnings(session);
    return session->options->discards_reports || session->options->recorder.span
               ? NULL
               : sink->write(sink, accounts, covers, output_stream(session->output));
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
    return hand_over(session, &part, (struct time_span){start, session->reported_until});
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
    VECTOR_FOR_EACH (consumer, &session->consumers)
        if (consumer->finish)
            TRY(consumer->finish(consumer->context, &session->warnings, &session->remark));
    governor_describe(&session->governor, &session->remark);
    metrics_file_update(session);
    pass_on_warnings(session);
    save_symbols(session);
    symbol_files_warn(session->locator, true, &session->console);
    warn_of_missing_privileges(session);
    if (options->verbose)
        accounts_itemize(&session->pipeline.accounts, options->tool, &details);
    fputs(text_string(&details), stderr);

    accounts_describe(&session->pipeline.accounts, &line);
    options_describe_missing_keys(options, &session->pipeline, "; ", &line);
    if (!session->pipeline.accounts.seen ||
        (session->pipeline.wait_kinds.drops_idle && !session->pipeline.accounts.reported))
        target_explain_silence(session->target, &line);
    console_say(&session->console, "%s%s", text_string(&line), text_string(&session->remark));
    return NULL;
}

struct error *session_run(struct session *session, const char *header, const char *footer)
{
    const uint64_t interval = session->options->interval;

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
        take_signals(session);
    }
    return command_wait(session->command);
}

static int session_close(struct session *session, struct error *error)
{
    console_clear_status(&session->console);
    int status = conclude(session->options->tool, error) ?: session->has_failed;

    hold_reserve(session, false);
    VECTOR_FOR_EACH (consumer, &session->consumers)
        if (consumer->free)
            consumer->free(consumer->context);
    free(session->consumers.items);
    pipeline_deinit(&session->pipeline);
    text_deinit(&session->warnings);
    text_deinit(&session->remark);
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
