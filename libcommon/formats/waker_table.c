/* Who waited, for how long, on whom, and where each of them was. The longest comes first. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/name_patterns.h"
#include "formats/format.h"
#include "sample/application_frame.h"

enum {
    KEY_NAME,
    KEY_TID,
    KEY_PID,
    KEY_RUNTIME_THREAD,
    KEY_WAIT,
};

enum {
    FUNCTIONS_SHOWN = 5,
    KINDS_KEPT = 12, /* all of ours; a program may have a label of that name too */
    TITLE_WIDTH = 64,
    FIXED_LINES = 6, /* of a screen: the header, the titles, the count of the rest, and the closing line */
};

#define AMOUNTS "%11s %7s %-10s "
#define TASK "%-6s %-7s %-7s %-15s "

/* The rows that read the same. */
struct entry {
    const char *lines; /* without the amounts */
    struct weight total;
    struct {
        const char *kind;
        uint64_t value;
    } waits[KINDS_KEPT]; /* the largest first */
};

NAMED_VECTOR(entries, struct entry);

/* What every wait, wakeup or thread has. A place that starts at the innermost frame has libc's insides too.
 */
static bool is_plumbing(const char *name, bool is_kernel, bool is_past_libc)
{
    if (is_kernel)
        return name_matches_any(
            name, PATTERNS("*schedule*", "finish_task_switch*", "*wake*", "ttwu*", "ep_poll_callback"));
    return (!is_past_libc && has_prefix(name, "__")) ||
           name_matches_any(name,
                            PATTERNS("_start", "__libc_start_*", "start_thread", "clone3", "call_stub"));
}

/* Which frames tell a place: those from `first` outwards, or from the innermost if that is NULL. */
struct place {
    const struct symbol *first;
    bool only_runtime, only_named;
};

/* Starts at the application's innermost function, if that has a name; else at a runtime's innermost. */
static struct error *find_place(struct symbolizer *symbolizer, struct stack_part user, struct place *place)
{
    const struct symbol *own;

    *place = (struct place){0};
    TRY(find_application_frame(symbolizer, user, &own));
    for (size_t i = 0; i < user.count && !place->first; i++) {
        const struct named_frame *named;

        TRY(symbolizer_name(symbolizer, user.frames[i], &named));
        for (size_t j = 0; j <= named->inlined_count && !place->first; j++) {
            const struct symbol *symbol = j < named->inlined_count ? &named->inlined[j] : &named->physical;

            if (own ? symbol == own && named->is_named : !!named->runtime)
                *place = (struct place){symbol, .only_runtime = named->runtime, .only_named = true};
        }
    }
    return NULL;
}

/* Appends a few functions of the user stack, or of the kernel's if there is none. */
static struct error *append_place(const struct report *report, const struct numbered_stack *stack,
                                  struct text *line)
{
    SCOPED(text) struct text title = {0};
    const bool is_kernel = !stack->user.count;
    const struct stack_part part = is_kernel ? stack->kernel : stack->user;
    struct place place;
    size_t shown = 0;

    TRY(find_place(report->symbolizer, stack->user, &place));
    for (size_t i = 0; i < part.count; i++) {
        const struct named_frame *named;

        TRY(symbolizer_name(report->symbolizer, part.frames[i], &named));
        if ((place.only_runtime && !named->runtime) || (place.only_named && !named->is_named))
            continue;
        for (size_t j = 0; j <= named->inlined_count && shown < FUNCTIONS_SHOWN; j++) {
            const struct symbol *symbol = j < named->inlined_count ? &named->inlined[j] : &named->physical;

            if ((!shown && place.first && symbol != place.first) ||
                is_plumbing(symbol->name, is_kernel, place.first))
                continue;
            text_append(line, shown++ ? " < " : "");
            text_append_escaped(line, symbol_title(symbol, &title));
        }
    }
    text_append(line, shown ? "\n" : "-\n");
    return NULL;
}

static void append_task(struct text *line, const char *role, struct waker task)
{
    SCOPED(text) struct text name = {0};
    char pid[12], tid[12];

    snprintf(pid, sizeof(pid), "%" PRIu32, task.pid);
    snprintf(tid, sizeof(tid), "%" PRIu32, task.tid);
    text_append_escaped(&name, task.name ?: "");
    text_printf(line, TASK, role, task.pid ? pid : "", task.tid ? tid : "", text_string(&name));
}

/* Only a title that the process gave itself, as in "postgres: shop idle", says more than its name does. */
static void append_title(const struct report *report, uint32_t pid, struct text *line)
{
    const char *title = process_titles_find(report->titles, pid, NULL) ?: "";
    const size_t word = strcspn(title, " ");

    if (!word || title[word - 1] != ':')
        return;
    text_append(line, "(");
    text_append_escaped_bytes(line, title, utf8_prefix_size(title, TITLE_WIDTH));
    text_append(line, ") ");
}

static struct error *render_row(const struct report *report, const struct aggregate_row *row,
                                struct text *lines)
{
    const struct label *labels = row->labels;
    const struct waker target = {labels[KEY_RUNTIME_THREAD].value ?: labels[KEY_NAME].value,
                                 (uint32_t)strtoul(labels[KEY_PID].value, NULL, 10),
                                 (uint32_t)strtoul(labels[KEY_TID].value, NULL, 10)};

    append_task(lines, "target", target);
    append_title(report, target.pid, lines);
    TRY(append_place(report, &row->stack, lines));
    if (!row->stack.chain.count) {
        append_task(lines, "waker", (struct waker){.name = "[none]"});
        text_append(lines, "-\n");
    }
    FOR_EACH_LINK (link, &row->stack) {
        append_task(lines, link.waker.name ? "waker" : "waited", link.waker);
        append_title(report, link.waker.pid, lines);
        TRY(append_place(report, &link.stack, lines));
    }
    TRY_ALLOC(!lines->failed);
    return NULL;
}

static void add_wait(struct entry *entry, const char *kind, uint64_t value)
{
    size_t i = 0;

    while (i < KINDS_KEPT - 1 && entry->waits[i].kind && strcmp(entry->waits[i].kind, kind) != 0)
        i++;
    value += entry->waits[i].value;
    for (; i > 0 && entry->waits[i - 1].value < value; i--)
        entry->waits[i] = entry->waits[i - 1];
    entry->waits[i].kind = kind;
    entry->waits[i].value = value;
}

static struct error *sum_rows(const struct report *report, struct interner *texts, struct entries *entries)
{
    SCOPED(text) struct text lines = {0};

    for (size_t i = 0; i < aggregate_row_count(report->aggregate); i++) {
        const struct aggregate_row row = aggregate_row(report->aggregate, i);
        uint32_t id;

        text_clear(&lines);
        TRY(render_row(report, &row, &lines));
        TRY_ALLOC(interner_add(texts, text_string(&lines), lines.chars.count, &id));
        TRY_ALLOC(id < entries->count ||
                  VECTOR_PUSH(entries, (struct entry){.lines = texts->entries.items[id].bytes}));

        struct entry *entry = &entries->items[id];
        weight_add(&entry->total, &row.weight);
        add_wait(entry, row.labels[KEY_WAIT].value ?: "-", row.weight.value);
    }
    return NULL;
}

static int longest_first(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return COMPARE(b->total.value, a->total.value) ?: strcmp(a->lines, b->lines);
}

static size_t count_lines(const struct entry *entry)
{
    size_t count = 0;

    for (const char *letter = entry->lines; *letter; letter++)
        count += *letter == '\n';
    return count;
}

/* On a terminal, a line that wraps would push the first ones off the screen. */
static void write_entry(const struct report *report, const struct entry *entry, FILE *stream)
{
    SCOPED(text) struct text line = {0}, wait = {0};
    char value[24], events[24];
    size_t count = 0;

    snprintf(value, sizeof(value), "%" PRIu64, to_microseconds(entry->total.value));
    snprintf(events, sizeof(events), "%" PRIu64, (uint64_t)entry->total.events);
    text_append_escaped(&wait, entry->waits->kind);
    for (const char *start = entry->lines, *end; (end = strchr(start, '\n')); start = end + 1, count++) {
        text_clear(&line);
        text_printf(&line, AMOUNTS "%.*s", count ? "" : value, count ? "" : events,
                    count ? "" : text_string(&wait), (int)(end - start), start);
        fprintf(stream, "%.*s\n",
                (int)utf8_prefix_size(text_string(&line), report->terminal.columns ?: SIZE_MAX),
                text_string(&line));
    }
}

static struct error *write_wakers(const struct report *report, FILE *stream)
{
    SCOPED(interner) struct interner texts = {0};
    AUTO_VECTOR struct entries entries = {0};
    const size_t room = report->terminal.lines ?: SIZE_MAX;
    size_t done = 0;

    TRY(sum_rows(report, &texts, &entries));
    VECTOR_SORT(&entries, longest_first);
    if (report->heading)
        fprintf(stream, "\n%s", report->heading);
    fprintf(stream, "\n" AMOUNTS TASK "%s\n", "BLOCKED_US", "WAITS", "WAIT", "ROLE", "PID", "TID", "THREAD",
            "WHERE");
    for (size_t used = FIXED_LINES; done < entries.count; done++) {
        used += count_lines(&entries.items[done]);
        if (done && used >= room)
            break;
        write_entry(report, &entries.items[done], stream);
    }
    if (done < entries.count)
        fprintf(stream, "... and %zu shorter; a pipe or a file gets them all\n", entries.count - done);
    return NULL;
}

const struct format waker_format = {.name = "summary", .takes_header = true, .write = write_wakers};
