/* memleak: shows the memory that has been allocated and not freed, by stack. */
#include "bpf/abi/allocations.h"
#include "cli/options.h"
#include "formats/allocations.h"
#include "probe/allocators.h"
#include "session/outstanding.h"
#include "session/probing.h"

#include "memleak.skel.h"

struct memleak_options {
    struct options shared;
    struct allocation_settings settings;
    struct allocation_style style;
    const char *library;
    const char *prefix;
    uint64_t older; /* in milliseconds */
    uint64_t reports;
    uint64_t max_allocations;
    bool has_older;
    bool lists_allocations;
    bool is_combined;
    bool percpu;
};

enum {
    OPTION_SORT = 0x100,
    OPTION_PAGES,
    OPTION_SAMPLE_BYTES,
    OPTION_MAX_ALLOCATIONS,
};

static const struct argp_option table[] = {
    {"command", 'c', "COMMAND", 0, "Run this, split at spaces; the same as after --", SECTION_TARGETS},
    {NULL, 0, NULL, 0, "Allocations:", SECTION_EVENTS},
    {"pages", OPTION_PAGES, NULL, 0, "Probe no allocator: resident memory, by who first touched it", 0},
    {"older", 'o', "MS", 0, "Leave out younger allocations (default 500)", 0},
    {"min-size", 'z', "SIZE", 0, "Leave out smaller ones", 0},
    {"max-size", 'Z', "SIZE", 0, "Leave out larger ones", 0},
    {"sample-bytes", OPTION_SAMPLE_BYTES, "SIZE", 0, "Keep one for each SIZE bytes, and estimate the sums",
     0},
    {"sample-rate", 's', "N", 0, "Keep one in N; sums are not scaled", 0},
    {"obj", 'O', "LIBRARY", 0, "Probe the allocator in this file only", 0},
    {"symbols-prefix", 'S', "PREFIX", 0, "What its functions' names start with, such as je_", 0},
    {"max-allocations", OPTION_MAX_ALLOCATIONS, "N", 0, "Keep at most N at a time (default 1000000)", 0},
    {"percpu", 'P', NULL, 0, "The kernel's per-CPU allocator, in place of its others", 0},
    {"wa-missing-free", 'F', NULL, 0, "Does nothing; an address that is used again is always taken as freed",
     0},
    {"top", 'T', "N", 0, "Text: show this many stacks (default 10)", SECTION_OUTPUT},
    {"sort", OPTION_SORT, "KEY", 0, "Text: by size (the default), count or growth", 0},
    {"show-allocs", 'a', NULL, 0, "Text: also list each allocation", 0},
    {"combined-only", 'C', NULL, 0, "Allocations of any age, and frames without addresses", 0},
    {"trace", 't', NULL, 0, "Print each allocation and free, in place of reports", 0},
    {0},
};

static bool is_of_kernel(const struct memleak_options *own)
{
    const struct target_spec *target = &own->shared.target;

    return !own->settings.user_pages && !own->library && !target->pids.count && !target->tids.count &&
           !target->names.count && !target->cgroup && !target->unit && !target->container && !target->command;
}

static bool uses_probes(const struct memleak_options *own)
{
    return !own->settings.user_pages && !is_of_kernel(own);
}

static struct error *split_command(struct options *options, char *line)
{
    char **words = arena_alloc(&options->arena, (strlen(line) + 1) * sizeof(*words));
    size_t count = 0;

    TRY_ALLOC(words);
    for (char *word; (word = strsep(&line, " "));)
        if (*word)
            words[count++] = word;
    if (!count || options->target.command)
        return error_usage("give one command, with -c or after --");
    options->target.command = words;
    return NULL;
}

static struct error *parse_order(const char *name, enum allocation_order *order)
{
    static const char *const names[] = {[BY_SIZE] = "size", [BY_COUNT] = "count", [BY_GROWTH] = "growth"};

    for (*order = BY_SIZE; *order < ARRAY_SIZE(names); ++*order)
        if (!strcmp(name, names[*order]))
            return NULL;
    return error_usage("unknown --sort '%s'; use size, count or growth", name);
}

static struct error *settle(struct memleak_options *own)
{
    struct options *options = &own->shared;
    const struct allocation_settings *settings = &own->settings;

    if (settings->min_size > settings->max_size)
        return error_usage("-z is above -Z, so nothing would pass; swap them");
    if (own->percpu && !is_of_kernel(own))
        return error_usage("--percpu is for the kernel; give no target");
    if (options->target.tids.count && uses_probes(own))
        return error_usage("-L would miss the frees of other threads; use -p with --where tid=TID");
    if (settings->user_pages && (own->library || *own->prefix))
        return error_usage("--pages probes no allocator; leave out -O and -S");
    if (options->max_overhead > 0 && !uses_probes(own))
        return error_usage(
            "--max-overhead limits probes on a process's allocator, and this run has none; leave it out");
    if (settings->prints_calls && options->push.url)
        return error_usage("-t prints each call, and makes no reports for --push; drop one");
    if (settings->prints_calls && !options->format->append_event)
        return error_usage("-t prints each call, which the %s format cannot; use text or json",
                           options->format->name);
    if (options->format == &text_format && !settings->prints_calls) {
        options->format = &allocation_format;
        options->interval = options->interval ?: 5 * SECOND;
    }
    if (own->reports)
        options->duration = MIN(own->reports, INT64_MAX / options->interval) * options->interval;
    if (settings->prints_calls)
        options->interval = 0;
    /* The kernel's frames under a page fault, and the user's under a kernel's allocator, only split rows. */
    if (options->stacks.kernel && options->stacks.user)
        options->stacks.user = !(options->stacks.kernel = is_of_kernel(own));
    options->target.spares_children = uses_probes(own);
    options->target.include_idle = is_of_kernel(own); /* interrupts run there */
    options->style.allocations = &own->style;
    if (options->format == &allocation_format && !own->is_combined)
        options->style.frames.address = ADDRESS_PREFIXED;
    own->style.nouns = settings->user_pages ? "pages" : "allocations";
    return NULL;
}

static struct error *parse_value(struct memleak_options *own, int key, char *argument)
{
    struct allocation_settings *settings = &own->settings;
    uint64_t number = 0;

    switch (key) {
    case 'c':
        return split_command(&own->shared, argument);
    case 'o':
        own->has_older = true;
        return parse_number("age for -o (a file goes after --output)", argument, 0, INT32_MAX, &own->older);
    case 'T':
        return parse_number("number for --top", argument, 1, INT32_MAX, &own->style.top);
    case OPTION_SORT:
        return parse_order(argument, &own->style.order);
    case OPTION_MAX_ALLOCATIONS:
        return parse_number("number for --max-allocations", argument, 1, 1 << 26, &own->max_allocations);
    case 's':
        TRY(parse_number("rate for -s", argument, 1, INT32_MAX, &number));
        settings->sample_rate = (uint32_t)number;
        return NULL;
    case OPTION_SAMPLE_BYTES:
        TRY(parse_size("size for --sample-bytes", argument, 1, 1 << 30, &number));
        settings->sample_bytes = (uint32_t)number;
        return NULL;
    default:
        TRY(parse_size(key == 'z' ? "size for -z" : "size for -Z", argument, 0, UINT64_C(1) << 50, &number));
        *(key == 'z' ? &settings->min_size : &settings->max_size) = number;
        return NULL;
    }
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct memleak_options *own = state->input;

    switch (key) {
    case 'c':
    case 'o':
    case 's':
    case 'T':
    case 'z':
    case 'Z':
    case OPTION_SORT:
    case OPTION_SAMPLE_BYTES:
    case OPTION_MAX_ALLOCATIONS:
        return arguments_check(state, parse_value(own, key, argument));
    case 'O':
        own->library = argument;
        return 0;
    case 'S':
        own->prefix = argument;
        return 0;
    case 'a':
    case 'C':
    case 'F':
    case 'P':
    case 't':
    case OPTION_PAGES:
        own->lists_allocations |= key == 'a';
        own->is_combined |= key == 'C';
        own->percpu |= key == 'P';
        own->settings.prints_calls |= key == 't';
        own->settings.user_pages |= key == OPTION_PAGES;
        return 0;
    case ARGP_KEY_ARG:
        if (own->reports)
            return ARGP_ERR_UNKNOWN;
        return arguments_check(state, own->shared.interval
                                          ? parse_number("count", argument, 1, INT32_MAX, &own->reports)
                                          : parse_period("interval", argument, &own->shared.interval));
    case ARGP_KEY_END:
        return arguments_check(state, settle(own));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct command_line command_line = {
    .tool = "memleak",
    .operands = "[INTERVAL [COUNT]] [-- COMMAND [ARG...]]",
    .help = "Show the memory that has been allocated and not freed, by stack. With no target, the kernel's.\v"
            "Examples:\n"
            "  {prefix}memleak -- ls                              what a command has not freed by its end\n"
            "  {prefix}memleak --pages --output pages.svg -- ls   who made its memory resident",
    .groups = (const struct argp *const[]){&target_options, &thread_options,
                                           &(struct argp){.options = table, .parser = parse},
                                           &overhead_option, &counting_options, &format_options_without_top,
                                           &unwind_options, &naming_options, &download_options, &raw_option,
                                           &save_option, &memory_option, &label_options, &long_output_options,
                                           &push_options, &service_options, &verbose_option, NULL},
};

DEFINE_AUTO_SKELETON(memleak_bpf)

struct call_message {
    char text[64];
};

static struct error *decode_call(void *context, const struct stack_decoder *stacks __attribute__((unused)),
                                 struct bytes section, struct sample *sample)
{
    struct call_message *message = context;
    struct allocation_section call;

    if (section.size != sizeof(call) - sizeof(call.section))
        return error_new("BPF sent a call of %zu bytes", section.size);
    memcpy(&call, section.data - sizeof(call.section), sizeof(call));
    snprintf(message->text, sizeof(message->text), "addr = %llx size = %llu", call.address, call.size);
    sample->function = call.is_free ? "free" : "alloc";
    sample->message = message->text;
    return NULL;
}

static void configure(const struct memleak_options *own, struct memleak_bpf *bpf,
                      struct capture_request *request)
{
    const bool has_slabs = is_of_kernel(own) && !own->percpu;

    bpf->rodata->allocation_settings = own->settings;
    bpf_program__set_autoload(bpf->progs.on_exec, uses_probes(own));
    bpf_program__set_autoload(bpf->progs.on_kmalloc, has_slabs);
    bpf_program__set_autoload(bpf->progs.on_kfree, has_slabs);
    bpf_program__set_autoload(bpf->progs.on_cache_alloc, has_slabs);
    bpf_program__set_autoload(bpf->progs.on_cache_free, has_slabs);
    bpf_program__set_autoload(bpf->progs.on_percpu_alloc, own->percpu);
    bpf_program__set_autoload(bpf->progs.on_percpu_free, own->percpu);
    bpf_program__set_autoload(bpf->progs.on_page_alloc, has_slabs || own->settings.user_pages);
    bpf_program__set_autoload(bpf->progs.on_page_free, has_slabs || own->settings.user_pages);
    bpf_map__set_max_entries(bpf->maps.allocations, (uint32_t)own->max_allocations);
    if (!uses_probes(own)) /* or the table's own growth would set off the tracepoints */
        bpf_map__set_map_flags(bpf->maps.allocations, 0);

    const struct tool_counter skipped = request->type.counters[HITS_SKIPPED];
    request->type = (struct sample_type){.events = "events", .counters = {skipped}};
    request->channel.buffer_size = channel_size_by_cpus(64);
    request->holds_stacks = true;
    if (own->settings.prints_calls) {
        request->channel.tool_section_size = sizeof(struct allocation_section);
        return;
    }
    request->type = (struct sample_type){
        .events = own->style.nouns,
        .measure = "inuse_space",
        .unit = "bytes",
        .counters = {skipped,
                     {COUNTS_LOSS, "too many allocations", "raise --max-allocations, or use --sample-bytes"}},
        .full_buffer_hint = "use --sample-bytes",
    };
}

static struct error *attach_tracepoints(struct memleak_bpf *bpf)
{
    TRY(loader_attach(bpf->progs.on_exec, &bpf->links.on_exec));
    TRY(loader_attach(bpf->progs.on_kmalloc, &bpf->links.on_kmalloc));
    TRY(loader_attach(bpf->progs.on_kfree, &bpf->links.on_kfree));
    TRY(loader_attach(bpf->progs.on_cache_alloc, &bpf->links.on_cache_alloc));
    TRY(loader_attach(bpf->progs.on_cache_free, &bpf->links.on_cache_free));
    TRY(loader_attach(bpf->progs.on_percpu_alloc, &bpf->links.on_percpu_alloc));
    TRY(loader_attach(bpf->progs.on_percpu_free, &bpf->links.on_percpu_free));
    TRY(loader_attach(bpf->progs.on_page_alloc, &bpf->links.on_page_alloc));
    return loader_attach(bpf->progs.on_page_free, &bpf->links.on_page_free);
}

static void append_banner(const struct memleak_options *own, const struct session *session,
                          struct text *header)
{
    const struct target_spec *target = &own->shared.target;

    if (session->command || target->pids.count == 1)
        text_printf(header, "Attaching to pid %u",
                    session->command ? command_pid(session->command) : target->pids.items[0]);
    else
        text_printf(header, "Attaching to %s", is_of_kernel(own) ? "kernel allocators" : "processes");
    text_append(header, ", Ctrl+C to quit.\n");
    if (own->settings.prints_calls)
        text_format_append_titles(&own->shared.event_style, true, header);
}

static struct error *trace_allocations(struct session *session)
{
    const struct memleak_options *own = (const void *)session->options;
    AUTO(memleak_bpf) struct memleak_bpf *bpf = memleak_bpf__open_opts(&session->loading.options);
    SCOPED(probing) struct probing probing = {0};
    SCOPED(text) struct text header = {0};
    struct call_message message;

    TRY_ALLOC(bpf);
    TRY(probing_init(&probing, session));
    probing.ignores_optimizations = true;
    if (uses_probes(own))
        TRY(plan_add_allocators(&probing.plan, own->library, own->prefix));

    struct capture_request request = CAPTURE_REQUEST(bpf);
    TRY(probing_prepare(&probing, &request));
    configure(own, bpf, &request);
    if (own->settings.prints_calls)
        request.decoder = (struct tool_decoder){.decode = decode_call, .context = &message};
    TRY(session_load(session, request, own->settings.prints_calls ? event_sink_open : aggregate_sink_open));
    TRY(attach_tracepoints(bpf));
    if (uses_probes(own))
        TRY(probing_attach(&probing, &request));

    struct outstanding outstanding = {
        .session = session,
        .bpf = bpf->obj,
        .least_age = own->is_combined ? 0 : own->older * MILLISECOND,
        .ages_after_exit = own->has_older,
        .listing = own->lists_allocations ? &own->shared.style.allocations->listing : NULL,
    };
    if (!own->settings.prints_calls)
        outstanding_attach(&outstanding);
    if (uses_probes(own))
        console_say(&session->console, "earlier allocations are unseen, and so are collected heaps such as "
                                       "Go's, Java's and JavaScript's; --pages sees those grow");
    append_banner(own, session, &header);
    return session_run(session, text_string(&header), "");
}

int main(int argc, char **argv)
{
    struct memleak_options options = {.shared = options_for(command_line.tool),
                                      .settings.max_size = UINT64_MAX,
                                      .style.top = 10,
                                      .prefix = "",
                                      .older = 500,
                                      .max_allocations = 1000000};

    options.shared.target.exclude_self = true;
    options.shared.stacks.count_slots = 65536;
    options.shared.style.frames.indent = "\t\t";

    const int status = tool_main(&command_line, argc, argv, &options.shared, trace_allocations);
    allocation_style_deinit(&options.style);
    return status;
}
