/* One screen: the functions with the largest shares, and then the hottest path of calls. */
#include <ctype.h>
#include <inttypes.h>

#include "formats/call_tree.h"
#include "formats/time_strip.h"

#define CLEAR_SCREEN "\033[H\033[J"

enum {
    LINES_OFF_TERMINAL = 44,
    COLUMNS_OFF_TERMINAL = 80,
    FEWEST_LINES = 20,
    FIXED_LINES = 10, /* titles, gaps, the closing line and the prompt */
};

struct entry {
    const struct tree_function *function;
    const struct tree_function *caller; /* only for a frame that stands for a whole library */
    uint64_t self[SIDE_COUNT];
    uint64_t total[SIDE_COUNT];
    double rank;
    uint32_t depth; /* how often it is on the path to the node in hand */
};

struct top {
    const struct report *report;
    FILE *stream;
    struct call_tree tree;
    VECTOR(struct entry) entries; /* by function, then those with a caller; until they are ranked */
    struct text line;
};

static void top_deinit(struct top *top)
{
    call_tree_deinit(&top->tree);
    free(top->entries.items);
    text_deinit(&top->line);
}

static const struct tree_function *function_at(const struct top *top, uint32_t node)
{
    return &top->tree.functions.items[top->tree.nodes.items[node].function];
}

/* Returns the share of the amounts or, in a comparison, how much that grew. */
static double rank_of(const struct top *top, const uint64_t amounts[SIDE_COUNT])
{
    return call_tree_share(&top->tree, OWN_SIDE, amounts[OWN_SIDE]) -
           call_tree_share(&top->tree, BASE_SIDE, amounts[BASE_SIDE]);
}

/* That most time is in the interpreter is no answer, so a leaf like that gets an entry for each caller. */
static struct error *find_entry(struct top *top, struct map *by_caller, const struct tree_node *node,
                                uint32_t *entry)
{
    const struct tree_function *function = &top->tree.functions.items[node->function],
                               *caller = function_at(top, node->parent);
    const uint64_t key = (uint64_t)top->tree.nodes.items[node->parent].function << 32 | node->function;

    *entry = node->function;
    if (*function->name != '[' || strstr(function->name, "+0x") || node->first_child ||
        function->kind == KIND_RUNTIME || function->kind == KIND_MARK || caller->kind == KIND_MARK ||
        caller->kind == KIND_LABEL)
        return NULL;
    if (!(*entry = (uint32_t)(uintptr_t)map_get(by_caller, key)))
        TRY_ALLOC(map_put(by_caller, key, (void *)(uintptr_t)(*entry = (uint32_t)top->entries.count)) &&
                  VECTOR_PUSH(&top->entries, (struct entry){.function = function, .caller = caller}));
    return NULL;
}

/* Adds a node to its entry. A function's total has each stack once, however often it is in that stack. */
static struct error *enter(struct top *top, struct map *by_caller, uint32_t index)
{
    const struct tree_node *node = &top->tree.nodes.items[index];
    uint32_t number;

    TRY(find_entry(top, by_caller, node, &number));

    struct entry *entry = &top->entries.items[number];
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        entry->self[side] += node->self[side];
        entry->total[side] += entry->depth ? 0 : node->total[side];
    }
    return NULL;
}

static int by_rank(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return COMPARE(b->rank, a->rank)
               ?: COMPARE(b->total[OWN_SIDE], a->total[OWN_SIDE])
                      ?: strcmp(a->function->name, b->function->name);
}

static struct error *rank_entries(struct top *top)
{
    const struct tree_node *nodes = top->tree.nodes.items;
    SCOPED(map) struct map by_caller = {0};
    size_t kept = 0;

    VECTOR_FOR_EACH (function, &top->tree.functions)
        TRY_ALLOC(VECTOR_PUSH(&top->entries, (struct entry){.function = function}));
    for (uint32_t node = nodes->first_child; node;) {
        TRY(enter(top, &by_caller, node));
        top->entries.items[nodes[node].function].depth++;
        if (nodes[node].first_child) {
            node = nodes[node].first_child;
            continue;
        }
        for (; node; node = nodes[node].parent) {
            top->entries.items[nodes[node].function].depth--;
            if (nodes[node].next_sibling)
                break;
        }
        node = nodes[node].next_sibling;
    }
    VECTOR_FOR_EACH (entry, &top->entries) {
        entry->rank = rank_of(top, entry->function->kind == KIND_LABEL ? entry->total : entry->self);
        if (entry->total[OWN_SIDE] || entry->total[BASE_SIDE])
            top->entries.items[kept++] = *entry;
    }
    top->entries.count = kept;
    VECTOR_SORT(&top->entries, by_rank);
    return NULL;
}

/* On a terminal, a line that wraps would push the first ones off the screen. */
static void end_line(struct top *top)
{
    const char *line = text_string(&top->line);
    const size_t columns = top->report->terminal.columns ?: SIZE_MAX;

    if (line[utf8_prefix_size(line, columns)])
        fprintf(top->stream, "%.*s>\n", (int)utf8_prefix_size(line, columns - 1), line);
    else
        fprintf(top->stream, "%s\n", line);
    text_clear(&top->line);
}

/* Appends the share of each side that there is. */
static void add_shares(struct top *top, const uint64_t amounts[SIDE_COUNT])
{
    for (enum side side = 0; side < (top->report->base ? SIDE_COUNT : 1); side++)
        text_printf(&top->line, " %6.1f%%", 100 * call_tree_share(&top->tree, side, amounts[side]));
}

/* Appends the first column: the amount, or how its share changed. */
static void add_amount(struct top *top, const uint64_t amounts[SIDE_COUNT])
{
    if (top->report->base)
        text_printf(&top->line, "%+9.1f%c", 100 * rank_of(top, amounts),
                    call_tree_is_noise(&top->tree, amounts) ? '~' : ' ');
    else
        text_printf(&top->line, "%10" PRIu64, shown_value(&top->report->accounts->type, amounts[OWN_SIDE]));
}

static void add_function(struct top *top, const struct tree_function *function)
{
    text_append(&top->line, function->name);
    if (*function->module && !strchr(function->name, '['))
        text_printf(&top->line, " [%s]", function->module);
}

static void print_entry(struct top *top, const struct entry *entry)
{
    add_amount(top, entry->self);
    add_shares(top, entry->self);
    add_shares(top, entry->total);
    text_append(&top->line, "  ");
    add_function(top, entry->function);
    if (entry->caller)
        text_printf(&top->line, " under %s", entry->caller->name);
    end_line(top);
}

static void print_titles(struct top *top)
{
    const struct sample_type *type = &top->report->accounts->type;

    text_printf(&top->line, "\n%10s",
                top->report->base               ? "change "
                : sample_type_is_weighted(type) ? shown_unit(type)
                                                : type->events);
    for (char *letter = top->line.chars.items; letter && *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    text_append(&top->line, top->report->base ? "    SELF     WAS   TOTAL     WAS" : "    SELF   TOTAL");
    fprintf(top->stream, "%s  FUNCTION\n", text_string(&top->line));
    text_clear(&top->line);
}

/* In a comparison, a third of the room goes to those that shrank most. */
static void print_functions(struct top *top, size_t room)
{
    struct entry rest = {0};
    size_t count = 0, index = 0;

    VECTOR_FOR_EACH (entry, &top->entries)
        count += entry->function->kind != KIND_LABEL;

    const size_t last = top->report->base ? room / 3 : 0, first = count > room ? room - last - 1 : count;
    print_titles(top);
    VECTOR_FOR_EACH (entry, &top->entries) {
        if (entry->function->kind == KIND_LABEL)
            continue;
        if (index++ < first || index + last > count) {
            print_entry(top, entry);
            continue;
        }
        for (enum side side = 0; side < SIDE_COUNT; side++)
            rest.self[side] += entry->self[side];
        if (index + last < count)
            continue;
        add_amount(top, rest.self);
        add_shares(top, rest.self);
        text_printf(&top->line, "%*s  (%zu more)", top->report->base ? 16 : 8, "", count - first - last);
        end_line(top);
    }
}

/* Returns how many lines that took. */
static size_t print_labels(struct top *top, size_t room)
{
    size_t lines = 0;

    VECTOR_FOR_EACH (entry, &top->entries) {
        if (entry->function->kind != KIND_LABEL || lines >= room)
            continue;
        if (!lines++)
            fputc('\n', top->stream);
        add_amount(top, entry->total);
        add_shares(top, entry->total);
        text_printf(&top->line, "  %s", entry->function->name);
        end_line(top);
    }
    return lines ? lines + 1 : 0;
}

/* Follows the largest callee, for as long as it has more than its caller has itself. */
static uint32_t hottest_node(const struct call_tree *tree)
{
    const struct tree_node *nodes = tree->nodes.items;

    for (uint32_t node = 0, best;; node = best) {
        best = 0;
        for (uint32_t child = nodes[node].first_child; child; child = nodes[child].next_sibling)
            if (!best || nodes[child].total[OWN_SIDE] > nodes[best].total[OWN_SIDE])
                best = child;
        if (!best || nodes[best].total[OWN_SIDE] <= nodes[node].self[OWN_SIDE])
            return node;
    }
}

/* Growth beyond sampling noise comes before any within it. */
static double growth_rank(const struct top *top, uint32_t node)
{
    const uint64_t *total = top->tree.nodes.items[node].total;
    const double growth = rank_of(top, total);

    return growth + (growth > 0 && !call_tree_is_noise(&top->tree, total));
}

/*
 * Goes to the node that grew most with its callees, and on in that way below it, for as long as the next grew
 * more than its caller did itself. Each step looks at any depth, since a branch that shrank may hold it.
 */
static struct error *find_most_grown(const struct top *top, uint32_t *leaf)
{
    const struct tree_node *nodes = top->tree.nodes.items;
    AUTO_FREE uint32_t *best_below = calloc(top->tree.nodes.count, sizeof(*best_below));

    TRY_ALLOC(best_below);
    for (uint32_t node = (uint32_t)top->tree.nodes.count; --node;) {
        const uint32_t best =
            growth_rank(top, best_below[node]) > growth_rank(top, node) ? best_below[node] : node;

        if (growth_rank(top, best) > growth_rank(top, best_below[nodes[node].parent]))
            best_below[nodes[node].parent] = best;
    }
    *leaf = 0;
    while (best_below[*leaf] &&
           rank_of(top, nodes[best_below[*leaf]].total) > rank_of(top, nodes[*leaf].self))
        *leaf = best_below[*leaf];
    return NULL;
}

/* Returns the outermost frame of those whose growth is largest for their size; a runtime's if any grew. */
static uint32_t start_of_growth(const struct top *top, const struct frame_numbers *path)
{
    uint32_t start = 0;
    double most = 0;

    VECTOR_FOR_EACH (node, path) {
        const uint64_t *total = top->tree.nodes.items[*node].total;
        const double growth = rank_of(top, total);

        if (growth <= 0)
            continue;

        const double score = growth * growth / call_tree_share(&top->tree, OWN_SIDE, total[OWN_SIDE]) +
                             (function_at(top, *node)->kind == KIND_RUNTIME);
        if (score >= most) {
            most = score;
            start = *node;
        }
    }
    return start;
}

/*
 * Chooses `room` frames of a path that is longer, leaf first. Labels stay, since the shares are theirs, and
 * so does the frame where a growth starts. Native frames between a runtime's go, and those that it called
 * leave it half of the room. The kernel's leave the program two thirds. Then the outermost go.
 */
static void shorten_path(const struct top *top, struct frame_numbers *path, size_t room)
{
    const uint32_t start = top->report->base ? start_of_growth(top, path) : 0;
    size_t staying = 0, runtime_frames = 0, native_frames = 0, kept = 0;
    bool is_above_runtime = false;

    VECTOR_FOR_EACH (node, path) {
        staying += function_at(top, *node)->kind == KIND_LABEL || *node == start;
        runtime_frames += function_at(top, *node)->kind == KIND_RUNTIME;
        native_frames += function_at(top, *node)->kind == KIND_NATIVE;
    }

    const size_t frame_room = room - MIN(staying, room - 1);
    const size_t callee_room = frame_room - MIN(runtime_frames, (frame_room + 1) / 2);
    const size_t kernel_room = frame_room - MIN(runtime_frames + native_frames, frame_room * 2 / 3);
    VECTOR_FOR_EACH (node, path) {
        const struct tree_function *function = function_at(top, *node);

        is_above_runtime |= function->kind == KIND_RUNTIME;
        if (function->kind == KIND_LABEL || *node == start ? kept < room
            : is_above_runtime              ? kept < frame_room && function->kind != KIND_NATIVE
            : function->kind == KIND_KERNEL ? kept < MIN(kernel_room, callee_room)
                                            : kept < callee_room)
            path->items[kept++] = *node;
    }
    path->count = kept;
}

static struct error *print_path(struct top *top, uint32_t leaf, size_t room)
{
    const struct tree_node *nodes = top->tree.nodes.items;
    AUTO_VECTOR struct frame_numbers path = {0};

    for (uint32_t node = leaf; node; node = nodes[node].parent)
        TRY_ALLOC(VECTOR_PUSH(&path, node));

    const size_t depth = path.count;
    if (depth > room)
        shorten_path(top, &path, MAX(room, 2) - 1);
    for (size_t i = path.count; i-- > 0;) {
        add_amount(top, nodes[path.items[i]].total);
        add_shares(top, nodes[path.items[i]].total);
        text_append(&top->line, "  ");
        add_function(top, function_at(top, path.items[i]));
        end_line(top);
    }
    if (path.count < depth)
        fprintf(top->stream, "(%zu of its %zu frames are left out)\n", depth - path.count, depth);
    return NULL;
}

static struct error *print_timeline(struct top *top)
{
    SCOPED(text) struct text lines = {0};

    TRY(time_strip_append(top->report, &top->tree, top->report->terminal.columns ?: COLUMNS_OFF_TERMINAL,
                          &lines));
    for (const char *line = text_string(&lines); *line; line = strchr(line, '\n') + 1) {
        text_append_bytes(&top->line, line, strcspn(line, "\n"));
        end_line(top);
    }
    return NULL;
}

static struct error *write_top(const struct report *report, FILE *stream)
{
    SCOPED(top) struct top top = {.report = report, .stream = stream};
    size_t room = MAX(report->terminal.lines ?: LINES_OFF_TERMINAL, FEWEST_LINES) - FIXED_LINES;

    TRY(call_tree_build(&top.tree, report, report->style.root == ROOT_LABELS));
    TRY(rank_entries(&top));
    if (report->is_one_of_many)
        fputs(report->terminal.lines ? CLEAR_SCREEN : "\n", stream);
    call_tree_describe(&top.tree, report, &top.line);
    end_line(&top);
    if (!top.entries.count)
        return NULL;
    if (report->base)
        fputs("Changes are in points of share; ~ marks those within sampling noise.\n", stream);
    if (!report->base && aggregate_tick_count(report->aggregate)) {
        TRY(print_timeline(&top));
        room -= TIME_STRIP_LINES;
    }
    room -= print_labels(&top, room / 4);
    print_functions(&top, room - room * 2 / 5);
    fputs(report->base ? "\nThe path that grew most:\n" : "\nThe hottest path:\n", stream);

    uint32_t grown = 0;
    if (report->base)
        TRY(find_most_grown(&top, &grown));
    return print_path(&top, grown ?: hottest_node(&top.tree), room * 2 / 5);
}

const struct format top_format = {.name = "top", .has_timeline = true, .compares = true, .write = write_top};
