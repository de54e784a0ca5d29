#include "formats/call_tree.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/memory.h"
#include "runtimes/runtime.h"

#define NODE_COST (sizeof(struct tree_node) + 2 * sizeof(struct map_slot))

struct builder {
    struct call_tree *tree;
    const struct report *report;
    bool is_comparing;
    bool mixes_kernel; /* with user frames, since one side does not mark it */
    bool skips_folded_root;
    struct map functions; /* by symbol, since few of them are in many stacks */
    struct text name;
    uint32_t node; /* that the stack in hand has got to */
};

static void builder_deinit(struct builder *builder)
{
    map_deinit(&builder->functions);
    text_deinit(&builder->name);
}

void call_tree_deinit(struct call_tree *tree)
{
    free(tree->functions.items);
    free(tree->nodes.items);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        free(tree->leaves[side].items);
    interner_deinit(&tree->names);
    map_deinit(&tree->children);
}

/* Returns how many bytes at the start of `text` a compiler or a run chose, and not the programmer. */
static size_t unstable_length(const char *text, const char *name)
{
    static const char *const clones[] = {".isra.", ".constprop.", ".part.", ".cold", ".lto_priv.", ".llvm."};
    static const char hex[] = "0123456789abcdef";

    for (size_t i = 0; i < ARRAY_SIZE(clones); i++)
        if (has_prefix(text, clones[i]) && !isalpha((unsigned char)text[strlen(clones[i])]))
            return strlen(clones[i]) + strspn(text + strlen(clones[i]), "0123456789");
    if (has_prefix(text, " [clone ") && strchr(text, ']'))
        return strcspn(text, "]") + 1;
    if (has_prefix(text, "::h") && strspn(text + 3, hex) == 16) /* Rust's hash */
        return 3 + 16;
    if (has_prefix(text, "+0x") && *name == '[') /* a nameless frame's offset, and its build id */
        return strcspn(text, "]");
    if (has_prefix(text, "/0x") && strspn(text + 3, hex) >= 8) /* the address of a hidden class in Java */
        return 3 + strspn(text + 3, hex);
    if (text - name >= 8 && has_prefix(text - 8, "$$Lambda")) /* Java's number and address */
        return strcspn(text, ".");
    return *text == ':' && text[1 + strspn(text + 1, "0123456789")] == ']' ? strcspn(text, "]")
                                                                           : 0; /* a line */
}

static void drop_unstable_parts(struct text *text)
{
    char *name = text->chars.items, *to = name;

    for (const char *from = name; from && *from;) {
        const size_t length = from > name ? unstable_length(from, name) : 0;

        if (!length)
            *to++ = *from;
        from += length ?: 1;
    }
    if (name)
        name[text->chars.count = (size_t)(to - name)] = '\0';
}

/* Numbers the function that the builder's `name` is for. */
static struct error *add_function(struct builder *builder, struct tree_function function, uint32_t *id)
{
    struct call_tree *tree = builder->tree;
    struct text *name = &builder->name;
    /* One side of a comparison may be folded text, which does not tell these from native frames. */
    const bool is_plain =
        function.kind == KIND_RUNTIME || (function.kind == KIND_KERNEL && builder->mixes_kernel);

    if (builder->is_comparing)
        drop_unstable_parts(name);
    text_append_bytes(name, "", 1);
    text_append_escaped(name, function.module && !builder->is_comparing ? function.module : "");
    text_append_bytes(name, (char[]){'\0', (char)(is_plain ? KIND_NATIVE : function.kind)}, 2);
    TRY_ALLOC(!name->failed && interner_add(&tree->names, text_string(name), name->chars.count, id));
    text_clear(name);
    function.name = tree->names.entries.items[*id].bytes;
    function.module = strchr(function.name, '\0') + 1;
    TRY_ALLOC(*id < tree->functions.count || VECTOR_PUSH(&tree->functions, function));
    return NULL;
}

static struct error *descend(struct builder *builder, uint32_t function, bool is_inlined)
{
    struct call_tree *tree = builder->tree;
    const uint64_t key = (uint64_t)builder->node << 32 | function;
    uintptr_t child = (uintptr_t)map_get(&tree->children, key);

    if (!child) {
        const struct tree_node node = {.parent = builder->node,
                                       .next_sibling = tree->nodes.items[builder->node].first_child,
                                       .function = function,
                                       .is_inlined = true};

        TRY(memory_check_growth(tree->nodes.count * NODE_COST, (tree->nodes.count + 1) * NODE_COST));
        TRY_ALLOC(map_put(&tree->children, key, (void *)(child = tree->nodes.count)) &&
                  VECTOR_PUSH(&tree->nodes, node));
        tree->nodes.items[builder->node].first_child = (uint32_t)child;
    }
    tree->nodes.items[builder->node = (uint32_t)child].is_inlined &= is_inlined;
    return NULL;
}

static struct error *descend_by_name(struct builder *builder, enum function_kind kind)
{
    uint32_t function = 0;

    TRY(add_function(builder, (struct tree_function){.kind = kind}, &function));
    return descend(builder, function, false);
}

static struct error *descend_by_mark(struct builder *builder, const char *name)
{
    text_append_escaped(&builder->name, name);
    return descend_by_name(builder, KIND_MARK);
}

/* `depth` counts from the physical function, which is 0. */
static struct error *descend_by_symbol(struct builder *builder, uint32_t frame,
                                       const struct named_frame *named, size_t depth)
{
    const struct symbol *symbol = depth ? &named->inlined[named->inlined_count - depth] : &named->physical;
    const uint64_t key = (uint64_t)frame << 32 | depth;
    uint32_t function = (uint32_t)(uintptr_t)map_get(&builder->functions, key);

    if (!function) {
        const char *file =
            symbol->file && builder->report->style.lines ? path_base_name(symbol->file) : symbol->script;

        text_append_escaped(&builder->name, symbol->name);
        if (file) {
            text_append(&builder->name, " [");
            text_append_escaped(&builder->name, file);
            text_printf(&builder->name, symbol->file && builder->report->style.lines ? ":%u]" : "]",
                        symbol->line);
        }

        const enum function_kind kind = named->frame.kind == FRAME_KERNEL ? KIND_KERNEL
                                        : named->runtime                  ? KIND_RUNTIME
                                                                          : KIND_NATIVE;
        TRY(add_function(builder, (struct tree_function){NULL, named->module_name, kind, named->runtime},
                         &function));
        TRY_ALLOC(map_put(&builder->functions, key, (void *)(uintptr_t)function));
    }
    return descend(builder, function, depth);
}

static struct error *descend_by_part(struct builder *builder, struct stack_part part, bool has_callees)
{
    if (part.end != STACK_WHOLE)
        TRY(descend_by_mark(builder, stack_end_mark(part.end)));
    for (const size_t count = part.count; part.count-- > 0;) {
        struct named_frame named;

        TRY(symbolizer_name_in_stack(builder->report->symbolizer, part.frames, part.count, &named));
        if (builder->skips_folded_root && named.is_verbatim && !builder->node && part.count + 1 == count &&
            (part.count || has_callees))
            continue;
        for (size_t depth = 0; depth <= named.inlined_count; depth++)
            TRY(descend_by_symbol(builder, part.frames[part.count], &named, depth));
    }
    return NULL;
}

static struct error *descend_from_leaf(struct builder *builder, struct stack_part part)
{
    for (size_t i = 0; i < part.count; i++) {
        struct named_frame named;

        TRY(symbolizer_name_in_stack(builder->report->symbolizer, part.frames, i, &named));
        for (size_t depth = named.inlined_count + 1; depth-- > 0;)
            TRY(descend_by_symbol(builder, part.frames[i], &named, depth));
    }
    return part.end == STACK_WHOLE ? NULL : descend_by_mark(builder, stack_end_mark(part.end));
}

/* In the order of folded text. */
static struct error *descend_by_link(struct builder *builder, const struct numbered_link *link)
{
    TRY(descend_by_mark(builder, LINK_MARK));
    if (!link->waker.name) {
        TRY(descend_by_part(builder, link->stack.user, true));
        return descend_by_part(builder, link->stack.kernel, true);
    }
    TRY(descend_from_leaf(builder, link->stack.kernel));
    TRY(descend_from_leaf(builder, link->stack.user));
    return descend_by_mark(builder, link->waker.name);
}

static struct error *descend_by_labels(struct builder *builder, const struct aggregate_row *row)
{
    const bool shows_keys = builder->report->style.root == ROOT_LABELS;

    for (size_t i = 0; i < (shows_keys ? row->label_count : MIN(row->label_count, 1)); i++) {
        if (shows_keys)
            label_append(&builder->name, row->labels[i].key, row->labels[i].value);
        else if (row->labels[i].value)
            text_append_escaped(&builder->name, row->labels[i].value);
        else
            continue;
        TRY(descend_by_name(builder, KIND_LABEL));
    }
    return NULL;
}

static bool has_kernel_frames(const struct report *report)
{
    for (size_t i = 0; i < aggregate_row_count(report->aggregate); i++)
        if (aggregate_row(report->aggregate, i).stack.kernel.count)
            return true;
    return false;
}

/* Whether the kernel's `function` calls the scheduler only for a thread that could go on. */
static bool preempts(const char *function)
{
    return name_matches_any(function, PATTERNS("*preempt_schedule*", "*cond_resched*", "irqentry_exit*",
                                               "*exit_to_user_mode*", "do_notify_resume"));
}

/* Or all time off the CPU would be the scheduler's own. */
static struct error *end_at_caller_of_scheduler(const struct report *report, struct aggregate_row *row,
                                                bool *is_preempted)
{
    struct stack_part *kernel = &row->stack.kernel;
    const size_t count = kernel->count;

    for (size_t i = 0; i < row->label_count; i++)
        if (!strcmp(row->labels[i].key, WAIT_KEY) && !strcmp(row->labels[i].value ?: "", "none"))
            return NULL;
    for (const struct named_frame *leaf; kernel->count > 1; kernel->frames++, kernel->count--) {
        TRY(symbolizer_name(report->symbolizer, *kernel->frames, &leaf));
        *is_preempted |= kernel->count < count && preempts(leaf->physical.name);
        if (!is_scheduler_function(leaf->physical.name))
            break;
    }
    return NULL;
}

static struct error *add_side(struct call_tree *tree, const struct report *own, enum side side,
                              bool has_labels, bool skips_folded_root)
{
    const struct report *report = side == OWN_SIDE ? own : own->base;
    SCOPED(builder)
    struct builder builder = {.tree = tree,
                              .report = report,
                              .is_comparing = own->base,
                              .mixes_kernel =
                                  own->base && !(has_kernel_frames(own) && has_kernel_frames(own->base)),
                              .skips_folded_root = skips_folded_root};

    if (!tree->nodes.count) {
        text_append(&builder.name, "all");
        TRY(add_function(&builder, (struct tree_function){.kind = KIND_MARK}, &(uint32_t){0}));
        TRY_ALLOC(VECTOR_PUSH(&tree->nodes, (struct tree_node){0}));
    }
    for (size_t i = 0; i < aggregate_row_count(report->aggregate); i++) {
        struct aggregate_row row = aggregate_row(report->aggregate, i);
        bool is_preempted = false;

        builder.node = 0;
        if (sample_type_is_time(&report->accounts->type))
            TRY(end_at_caller_of_scheduler(report, &row, &is_preempted));
        if (has_labels)
            TRY(descend_by_labels(&builder, &row));
        TRY(descend_by_part(&builder, row.stack.user, row.stack.kernel.count));
        TRY(descend_by_part(&builder, row.stack.kernel, false));
        if (is_preempted)
            TRY(descend_by_mark(&builder, "[preempted]"));
        if (!builder.node)
            TRY(descend_by_mark(&builder, "[no frames]"));
        FOR_EACH_LINK (link, &row.stack)
            TRY(descend_by_link(&builder, &link));
        TRY_ALLOC(VECTOR_PUSH(&tree->leaves[side], builder.node));
        tree->nodes.items[builder.node].self[side] += row.weight.value;
        tree->events[side] += row.weight.events;
    }
    return NULL;
}

static struct error *build(struct call_tree *tree, const struct report *report, bool has_labels,
                           bool skips_folded_root)
{
    TRY(add_side(tree, report, OWN_SIDE, has_labels, skips_folded_root));
    if (report->base)
        TRY(add_side(tree, report, BASE_SIDE, has_labels, skips_folded_root));
    for (size_t i = tree->nodes.count; i-- > 0;)
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            struct tree_node *node = &tree->nodes.items[i];

            node->total[side] += node->self[side];
            tree->nodes.items[node->parent].total[side] += i ? node->total[side] : 0;
        }
    return NULL;
}

/* Returns the share that the two sides have under the same outermost frames. */
static double common_share(const struct call_tree *tree)
{
    const struct tree_node *nodes = tree->nodes.items;
    double share = 0;

    for (uint32_t node = nodes->first_child; node; node = nodes[node].next_sibling)
        share += MIN(call_tree_share(tree, OWN_SIDE, nodes[node].total[OWN_SIDE]),
                     call_tree_share(tree, BASE_SIDE, nodes[node].total[BASE_SIDE]));
    return share;
}

struct error *call_tree_build(struct call_tree *tree, const struct report *report, bool has_labels)
{
    SCOPED(call_tree) struct call_tree rootless = {0};

    TRY(build(tree, report, has_labels, false));
    if (!report->base || common_share(tree) >= 0.5)
        return NULL;

    /* Folded text may start with a thread's name, which differs between app-1.0 and app-1.1. */
    TRY(build(&rootless, report, has_labels, true));
    if (common_share(&rootless) >= 0.5) {
        const struct call_tree rooted = *tree;

        *tree = rootless;
        rootless = rooted;
    }
    return NULL;
}

static void append_total(const struct call_tree *tree, const struct report *report, enum side side,
                         struct text *text)
{
    const struct sample_type *type = &report->accounts->type;
    const uint64_t total = tree->nodes.items->total[side];

    if (sample_type_is_weighted(type))
        text_printf(text, "%" PRIu64 " %s of %s", shown_value(type, total), shown_unit(type), type->measure);
    else
        text_printf(text, "%" PRIu64 " %s", total, type->events);
    if (report->end > report->start)
        text_printf(text, " in %.*f s", report->end - report->start < SECOND ? 3 : 1,
                    (double)(report->end - report->start) / (double)SECOND);
}

void call_tree_describe(const struct call_tree *tree, const struct report *report, struct text *text)
{
    SCOPED(text) struct text line = {0};
    char start[64];
    struct tm local;

    text_printf(&line, "%s: ", report->tool);
    append_total(tree, report, OWN_SIDE, &line);
    if (report->base) {
        text_append(&line, ", against ");
        append_total(tree, report->base, BASE_SIDE, &line);
    } else if (report->start && localtime_r(&(time_t){(time_t)(report->start / SECOND)}, &local) &&
               strftime(start, sizeof(start), "%F %T %Z", &local)) {
        text_printf(&line, " from %s", start);
    }
    text_append_escaped(text, text_string(&line)); /* a recording names its own type */
}

const char *tree_function_kind_name(const struct tree_function *function)
{
    static const char *const names[] = {
        [KIND_KERNEL] = "kernel", [KIND_LABEL] = "label", [KIND_MARK] = "mark"};

    return names[function->kind] ?: runtime_name(function->runtime);
}

double call_tree_share(const struct call_tree *tree, enum side side, uint64_t amount)
{
    return amount ? (double)amount / (double)tree->nodes.items->total[side] : 0;
}

bool call_tree_is_noise(const struct call_tree *tree, const uint64_t amounts[SIDE_COUNT])
{
    const double own = call_tree_share(tree, OWN_SIDE, amounts[OWN_SIDE]),
                 base = call_tree_share(tree, BASE_SIDE, amounts[BASE_SIDE]);
    const double own_events = (double)MAX(tree->events[OWN_SIDE], 1),
                 base_events = (double)MAX(tree->events[BASE_SIDE], 1);
    const double pooled = (own * own_events + base * base_events) / (own_events + base_events);

    return (own - base) * (own - base) <= 3 * 3 * pooled * (1 - pooled) * (1 / own_events + 1 / base_events);
}
