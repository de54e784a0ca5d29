#include "formats/slow_calls.h"

#include <inttypes.h>

#include "base/interner.h"
#include "base/json_text.h"

enum {
    PATHS_IN_TEXT = 5,
    NAMES_IN_PATH = 8,
};

static const char *const kind_names[] = {[PART_ON_CPU] = "on-CPU",
                                         [PART_BLOCKED] = "blocked",
                                         [PART_PREEMPTED] = "preempted",
                                         [PART_UNSEEN] = "unseen"};

/* The parts of one kind whose stacks read the same. */
struct path {
    enum call_part_kind kind;
    const char *names; /* leaf first; safe to print */
    uint64_t time;
};

struct paths {
    VECTOR(struct path) list;
    struct interner texts; /* each is its kind as a digit, and its names; their ids index the list */
    struct frame_numbers numbers;
    struct text text;
    struct text title;
};

static void paths_deinit(struct paths *paths)
{
    free(paths->list.items);
    interner_deinit(&paths->texts);
    free(paths->numbers.items);
    text_deinit(&paths->text);
    text_deinit(&paths->title);
}

/* Appends the innermost names, up to the timed function. Sets `has_function` if it got that far. */
static struct error *append_names(struct paths *paths, const struct event *event, struct stack_part part,
                                  bool *has_function)
{
    size_t shown = 0;

    *has_function = false;
    for (size_t i = 0; i < part.count && !*has_function; i++) {
        struct named_frame named;

        TRY(symbolizer_name_in_stack(event->symbolizer, part.frames, i, &named));
        for (size_t j = 0; j <= named.inlined_count; j++) {
            const char *name =
                symbol_title(j < named.inlined_count ? &named.inlined[j] : &named.physical, &paths->title);

            *has_function |= !strcmp(name, event->sample->function);
            if ((!shown && is_scheduler_function(name)) || shown > NAMES_IN_PATH)
                continue;
            text_append(&paths->text, shown ? " < " : "");
            text_append_escaped(&paths->text, shown++ == NAMES_IN_PATH ? "..." : name);
        }
    }
    return NULL;
}

/* Kernel frames are shown for a kernel function, and where there are no others. */
static struct error *add_path(struct paths *paths, const struct event *event, const struct call_part *part)
{
    struct numbered_stack stack;
    bool is_in_kernel;
    uint32_t id;

    TRY(number_stack(event->symbolizer, part->stack ?: &(struct stack){0}, false, &paths->numbers, &stack));
    text_clear(&paths->text);
    text_printf(&paths->text, "%d", part->kind);
    TRY(append_names(paths, event, stack.kernel, &is_in_kernel));
    if (!is_in_kernel && stack.user.count && !has_prefix(event->sample->function, "sys_")) {
        text_clear(&paths->text);
        text_printf(&paths->text, "%d", part->kind);
        TRY(append_names(paths, event, stack.user, &is_in_kernel));
    }
    TRY_ALLOC(!paths->text.failed &&
              interner_add(&paths->texts, text_string(&paths->text), paths->text.chars.count, &id));
    if (id == paths->list.count)
        TRY_ALLOC(VECTOR_PUSH(
            &paths->list,
            (struct path){part->kind, (const char *)paths->texts.entries.items[id].bytes + 1, 0}));
    paths->list.items[id].time += part->time;
    return NULL;
}

static int longest_first(const void *left, const void *right)
{
    const struct path *a = left, *b = right;

    return COMPARE(b->time, a->time) ?: strcmp(a->names, b->names);
}

static double in_unit(const struct slow_call_layout *layout, uint64_t time)
{
    return (double)time / (double)(layout->in_microseconds ? MICROSECOND : MILLISECOND);
}

static void append_share(const struct slow_call_layout *layout, uint64_t time, const char *kind,
                         const char *names, struct text *text)
{
    text_printf(text, "  %5.1f%% %10.2f %s %-*s%s\n",
                100.0 * (double)time / (double)MAX(layout->call->end - layout->call->start, 1),
                in_unit(layout, time), layout->in_microseconds ? "us" : "ms", *names ? 10 : 0, kind, names);
}

static struct error *append_row(const struct slow_call_layout *layout, const struct event *event,
                                const struct event_style *style, const struct paths *paths, struct text *text)
{
    const struct frame_style frames = {.indent = "    ", .offset = true, .module = true};
    const struct event_header *header = event->sample->labels.header;
    const struct call_section *call = layout->call;
    uint64_t rest = 0;

    if (style->time) {
        text_format_append_time(event, style, text);
        text_append(text, "  ");
    }
    text_format_append_column(text, header->thread_name, 14);
    text_printf(text, "%-6" PRIu32 " %7.2f %16" PRIx64 " ", header->pid,
                in_unit(layout, call->end - call->start), (uint64_t)call->result);
    text_append_escaped(text, event->sample->function);
    for (size_t i = 0; i < layout->argument_count; i++)
        text_printf(text, " 0x%" PRIx64, (uint64_t)call->arguments[i]);
    VECTOR_FOR_EACH (label, event->labels) {
        text_append(text, " ");
        label_append(text, label->key, label->value);
    }
    text_append(text, "\n");
    VECTOR_FOR_EACH (path, &paths->list) {
        if (path - paths->list.items < PATHS_IN_TEXT)
            append_share(layout, path->time, kind_names[path->kind], path->names, text);
        else
            rest += path->time;
    }
    if (rest)
        append_share(layout, rest, "elsewhere", "", text);
    if (event->stack) {
        TRY(frame_text_append_stack(text, event->symbolizer, event->stack->kernel, &frames));
        TRY(frame_text_append_stack(text, event->symbolizer, event->stack->user, &frames));
    }
    return NULL;
}

static struct error *append_record(const struct slow_call_layout *layout, const struct event *event,
                                   const struct event_style *style, const struct paths *paths,
                                   struct text *line)
{
    const struct call_section *call = layout->call;

    json_format_begin_event(event, style, line);
    json_key(line, "func");
    json_string(line, event->sample->function);
    json_number(line, "ns", call->end - call->start);
    text_printf(line, ",\"retval\":%" PRId64 ",\"args\":[", (int64_t)call->result);
    for (size_t i = 0; i < layout->argument_count; i++)
        text_printf(line, "%s%" PRId64, i ? "," : "", (int64_t)call->arguments[i]);
    text_append(line, paths->list.count ? "],\"inside\":[" : "");
    VECTOR_FOR_EACH (path, &paths->list) {
        json_separate(line);
        text_printf(line, "{\"kind\":\"%s\"", kind_names[path->kind]);
        json_number(line, "ns", path->time);
        json_key(line, "path");
        json_string(line, path->names);
        text_append(line, "}");
    }
    text_append(line, "]");
    return json_format_end_event(event, line);
}

static struct error *append_event(void *context, const struct event *event, const struct event_style *style,
                                  struct text *text)
{
    const struct slow_call_layout *layout = context;
    SCOPED(paths) struct paths paths = {0};
    struct numbered_stack stack = {0};
    struct event shown = *event;

    VECTOR_FOR_EACH (part, layout->parts)
        TRY(add_path(&paths, event, part));
    VECTOR_SORT(&paths.list, longest_first);
    if (event->stack && layout->kernel_stack)
        stack.kernel = event->stack->kernel;
    if (event->stack && layout->user_stack)
        stack.user = event->stack->user;
    shown.stack = layout->kernel_stack || layout->user_stack ? &stack : NULL;
    return (layout->is_json ? append_record : append_row)(layout, &shown, style, &paths, text);
}

void slow_calls_append_titles(const struct slow_call_layout *layout, const struct event_style *style,
                              struct text *text)
{
    text_printf(text, "%s%-14s %-6s %7s %16s FUNC%s\n", style->time ? "TIME       " : "", "COMM", "PID",
                layout->in_microseconds ? "LAT(us)" : "LAT(ms)", "RVAL",
                layout->argument_count ? " ARGS" : "");
}

struct event_printer slow_calls_printer(struct slow_call_layout *layout)
{
    return (struct event_printer){layout, append_event, NULL};
}
