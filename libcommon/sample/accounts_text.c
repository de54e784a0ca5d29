#include "sample/accounts_text.h"

#include <inttypes.h>

#include "runtimes/frame_names.h"
#include "runtimes/runtime.h"

/* A hint says no more than every case of its cause shows. Where more is known, a function adds it. */
static const struct cause losses[FIRST_TOOL_LOSS] = {
    [LOSS_BUFFER_FULL] = {"buffer full", "events came faster than they could be read; narrow the target"},
    [LOSS_NO_WORKSPACE] = {"no scratch slot", "narrow the target"},
    [LOSS_TABLE_FULL] = {"table full", "raise --hash-storage-size"},
    [LOSS_CODE_REPLACED] = {"code replaced", "the code at those addresses changed while BPF was counting"},
    [LOSS_NO_MEMORY] = {"memory limit", NULL},
    [LOSS_SLOW_READER] = {"slow reader", "the output was not read in time; write it to a file with -o"},
};

static const struct cause truncations[STACK_FIRST_RUNTIME_END] = {
    [STACK_DEPTH_LIMIT] = {"depth limit", "raise --max-depth"},
    [STACK_SIZE_LIMIT] = {"stack size limit", "raise --max-stack-size"},
    [STACK_UNREADABLE] = {"unreadable memory", "the unwind data led outside the stack's resident pages"},
    [STACK_NO_UNWIND_DATA] = {"no unwind data",
                              "neither unwind tables nor the code itself showed the caller"},
    [STACK_GENERATED_CODE] = {"generated code", "it was not seen to keep a frame pointer"},
    [STACK_FILE_GONE] = {"file unavailable", NULL},
    [STACK_NO_MAPPING] = {"unknown mapping", "a frame was in no code that the kernel had told of"},
    [STACK_BAD_RETURN_ADDRESS] = {"bad return address", "the unwind data led to no caller"},
    [STACK_IN_UPROBE] = {"in a uprobe", "the kernel was taking the thread through a probe; a few are normal"},
    [STACK_32_BIT] = {"32-bit process", "only 64-bit stacks are unwound"},
    [STACK_NO_FRAME_POINTERS] = {"no frame pointers", "profile needs none, when run without --unwind fp"},
    [STACK_CHAIN_LIMIT] = {"frame-pointer limit",
                           "the kernel walks 127 frames; profile goes further, without --unwind fp"},
    [STACK_KERNEL_DEPTH_LIMIT] = {"kernel depth limit", "the kernel gives 127 frames at most"},
    [STACK_CUT_IN_RECORDING] = {"as recorded", "the recording tool's closing line says why"},
    [STACK_KERNEL_MISSED] = {"kernel stack missed", "the kernel could not walk its own stack"},
};

static const char *const file_faults[FILE_FAULT_COUNT] = {
    [FILE_FAULT_UNKNOWN] = "no file at hand has that code",
    [FILE_NOT_ELF] = "the code is not part of a sound ELF file",
    [FILE_GONE] = "it was deleted or replaced before it could be opened",
    [FILE_DENIED] = "the tool was not allowed to open it",
    [FILE_REWRITTEN] = "it was written to while it was in use, or just before",
    [FILE_NO_DESCRIPTORS] = "the tool ran out of file descriptors; raise `ulimit -n`",
};

static const struct cause label_errors[LABEL_ERROR_COUNT] = {
    [LABELS_CUT] = {"cut", "had labels cut to the limits"},
    [LABELS_UNREADABLE] = {"unreadable", "had labels that could not be read"},
    [LABELS_NOT_LOCATED] = {"not yet located", "came before their process's labels were located"},
    [LABELS_FOLDED] = {"folded", "had a label folded into (other)"},
};

static struct cause cause_of(const struct accounts *accounts, enum outcome outcome, size_t index)
{
    if (outcome == OUTCOME_LABELS)
        return label_errors[index];
    if (outcome == OUTCOME_TRUNCATED)
        return index < STACK_FIRST_RUNTIME_END ? truncations[index]
                                               : runtime_truncation((enum stack_end)index);
    if (index < FIRST_TOOL_LOSS)
        return losses[index];

    const struct tool_counter *counter = &accounts->type.counters[index - FIRST_TOOL_LOSS];
    return (struct cause){counter->name, counter->text};
}

bool accounts_next_cause(const struct accounts *accounts, enum outcome outcome, struct account *account)
{
    const struct {
        const uint64_t *amounts;
        size_t count;
    } tables[] = {
        [OUTCOME_LOST] = {accounts->lost, LOSS_COUNT},
        [OUTCOME_TRUNCATED] = {accounts->ends, STACK_END_COUNT},
        [OUTCOME_LABELS] = {accounts->label_errors, LABEL_ERROR_COUNT},
    };

    for (size_t i = account->next; i < tables[outcome].count; i++) {
        *account = (struct account){cause_of(accounts, outcome, i).name, tables[outcome].amounts[i], i + 1};
        if (account->cause && (outcome != OUTCOME_LOST || i < FIRST_TOOL_LOSS ||
                               accounts->type.counters[i - FIRST_TOOL_LOSS].kind == COUNTS_LOSS))
            return true;
    }
    return false;
}

bool accounts_next_account(const struct accounts *accounts, enum outcome outcome, struct account *account)
{
    while (accounts_next_cause(accounts, outcome, account))
        if (account->amount)
            return true;
    return false;
}

/* Rounds so that 100% means all and 0% means none. */
static void append_share(struct text *text, uint64_t part, uint64_t whole)
{
    const double percent = whole ? 100.0 * (double)part / (double)whole : 100.0;

    text_printf(text, "%.1f%%", part == 0 || part >= whole ? percent : MIN(MAX(percent, 0.1), 99.9));
}

static void append_amount(const struct accounts *accounts, uint64_t amount, struct text *text)
{
    text_printf(text, "%" PRIu64, shown_value(&accounts->type, amount));
    if (sample_type_is_weighted(&accounts->type) && amount)
        text_printf(text, " %s", shown_unit(&accounts->type));
}

static size_t largest(const uint64_t *values, size_t first, size_t count)
{
    size_t best = first;

    for (size_t i = first; i < count; i++)
        if (values[i] > values[best])
            best = i;
    return best;
}

/* Leaves a margin, since the next run will differ, and rounds up to a power of two. */
static uint64_t ample(uint64_t need)
{
    uint64_t value = 1;

    while (value < need + need / 8)
        value *= 2;
    return value;
}

static void append_memory_hint(const struct accounts *accounts, struct text *line)
{
    text_printf(line, "raise %s", accounts->memory_limit ?: "the memory limit");
    if (accounts->needs.memory && accounts->memory_limit && accounts->memory_limit[0] == '-') {
        text_append(line, " to ");
        text_append_size(line, ample(accounts->needs.memory));
    }
}

static void append_loss_hint(const struct accounts *accounts, size_t loss, struct text *line)
{
    const char *own = loss == LOSS_BUFFER_FULL  ? accounts->type.full_buffer_hint
                      : loss == LOSS_TABLE_FULL ? accounts->type.full_table_hint
                                                : NULL;

    if (loss == LOSS_NO_MEMORY)
        append_memory_hint(accounts, line);
    else
        text_append(line, own ?: cause_of(accounts, OUTCOME_LOST, loss).hint);
    if (loss == LOSS_TABLE_FULL && accounts->needs.rows)
        text_printf(line, " to %" PRIu64, ample(accounts->needs.rows));
}

/* Returns the one with most frames of those that are blamed for `end`, or NULL. */
static const struct file_gap *worst_file_gap(const struct map *map, size_t end)
{
    const struct file_gap *worst = NULL;

    MAP_FOR_EACH (slot, map) {
        const struct file_gap *file_gap = slot->value;

        if (file_gap->end == end && (!worst || file_gap->frames > worst->frames))
            worst = file_gap;
    }
    return worst;
}

/* A stack that meets one limit would often meet the other next, so both are given. */
static void append_reach_hint(const struct limit_needs *needs, struct text *line)
{
    text_append(line, "raise ");
    if (needs->frames)
        text_printf(line, "--max-depth to %" PRIu64 "%s", MIN(ample(needs->frames), MOST_STACK_FRAMES),
                    needs->stack_bytes ? " and " : "");
    if (needs->stack_bytes) {
        text_append(line, "--max-stack-size to ");
        text_append_size(line, MIN(ample(needs->stack_bytes), MOST_STACK_BYTES));
    }
}

static bool is_fault_of_file(size_t end)
{
    return end == STACK_UNREADABLE || end == STACK_NO_UNWIND_DATA || end == STACK_FILE_GONE ||
           end == STACK_BAD_RETURN_ADDRESS;
}

/* Even with frame pointers, a few stacks stop in a runtime's stubs. Then its switch is on already. */
static const char *frame_pointer_hint(const struct accounts *accounts)
{
    const enum jit_runtime runtime =
        (enum jit_runtime)largest(accounts->jit_truncations, 0, JIT_RUNTIME_COUNT);

    return accounts->jit_truncations[runtime] > accounts->reported / 20
               ? jit_runtime_hints(runtime).frame_pointers
               : NULL;
}

static void append_truncation_hint(const struct accounts *accounts, size_t end, struct text *line)
{
    const struct file_gap *file_gap =
        is_fault_of_file(end) ? worst_file_gap(&accounts->truncations_by_file, end) : NULL;
    const size_t fault = largest(accounts->file_faults, 0, FILE_FAULT_COUNT);

    if (file_gap) {
        text_append(line, file_gap->stacks < accounts->ends[end] ? "most often in " : "in ");
        text_append_escaped(line, file_gap->description);
        text_append(line, ", ");
    }
    if (accounts->may_lack_privileges &&
        (end == STACK_NO_MAPPING || (end == STACK_FILE_GONE && fault == FILE_DENIED)))
        text_append(line, "grant the capabilities that the warning names");
    else if (accounts->ran_out_of_memory && is_fault_of_file(end))
        text_append(line, "the unwind data may not have fitted in memory");
    else if (end == STACK_SIZE_LIMIT && accounts->has_largest_copies)
        text_append(line, "no more of a stack can be copied");
    else if (end == STACK_FILE_GONE)
        text_append(line, file_faults[fault]);
    else if (end == STACK_NO_MAPPING && accounts->mapping_overflows)
        text_append(line, "mapping records were lost in a flood of them, while the tool was stopped, or as a "
                          "CPU came online");
    else if (end == STACK_DEPTH_LIMIT ? accounts->needs.frames
                                      : end == STACK_SIZE_LIMIT && accounts->needs.stack_bytes)
        append_reach_hint(&accounts->needs, line);
    else if (end == STACK_GENERATED_CODE && frame_pointer_hint(accounts))
        text_append(line, frame_pointer_hint(accounts));
    else
        text_append(line, cause_of(accounts, OUTCOME_TRUNCATED, end).hint);
}

static void describe_missing_stacks(const struct accounts *accounts, struct text *line)
{
    const size_t loss = largest(accounts->lost, 0, LOSS_COUNT);
    const size_t end = largest(accounts->ends, STACK_WHOLE + 1, STACK_END_COUNT);

    if (!accounts->lost[loss] && !accounts->ends[end])
        return;
    text_append(line, "; ");
    if (accounts->lost[loss] >= accounts->ends[end]) {
        append_share(line, accounts->lost[loss], accounts->seen);
        text_printf(line, " lost (%s): ", cause_of(accounts, OUTCOME_LOST, loss).name);
        append_loss_hint(accounts, loss, line);
    } else {
        append_share(line, accounts->ends[end], accounts->reported);
        text_printf(line, " truncated (%s): ", cause_of(accounts, OUTCOME_TRUNCATED, end).name);
        append_truncation_hint(accounts, end, line);
    }
}

/* Returns the language, of those that we do not read, that is in most stacks; none if those are few. */
static enum unread_language main_unread_language(const struct accounts *accounts)
{
    enum unread_language best = UNREAD_NONE;

    for (enum unread_language language = 0; language < UNREAD_COUNT; language++)
        if (!accounts->unread[language].has_perf_map &&
            accounts->unread[language].stacks > MAX(accounts->unread[best].stacks, accounts->reported / 20))
            best = language;
    return best;
}

static void describe_unread_language(const struct accounts *accounts, struct text *line)
{
    const enum unread_language language = main_unread_language(accounts);

    if (language)
        text_printf(line, "; %s functions are not read: only the interpreter's native frames show",
                    unread_language_name(language));
}

/* Its symbols would not show the functions that the user is looking for. */
static bool is_unread_interpreter(const struct accounts *accounts, const struct file_gap *file_gap)
{
    const char *file = accounts->unread[main_unread_language(accounts)].file;

    return *file && has_prefix(file_gap->description, file) &&
           strchr(" ", file_gap->description[strlen(file)]);
}

static void describe_missing_names(const struct accounts *accounts, struct text *line)
{
    static const char *const hints[] = {
        [NAMELESS_NO_SYMBOLS] = ": give its symbols with --symbols",
        [NAMELESS_OUTSIDE_SYMBOLS] = ", outside its symbols",
        [NAMELESS_NO_BUILD_ID] = ": run it unstripped, or link it with --build-id and use --symbols",
        [NAMELESS_UNKNOWN_CODE] = ", whose code could not be identified",
        [NAMELESS_OFFSETS_DIFFER] = ": give the very file that ran with --symbols",
        [NAMELESS_NO_MEMORY] = ", whose symbols did not fit: ",
    };
    const struct file_gap *worst = worst_file_gap(&accounts->nameless, STACK_WHOLE);

    if (!worst || accounts->is_raw || worst->frames < accounts->unnamed_jit_frames ||
        is_unread_interpreter(accounts, worst))
        return;

    text_append(line, "; most nameless frames are in ");
    text_append_escaped(line, worst->description);
    if (worst->is_in_file)
        text_append(line, hints[worst->cause]);
    if (worst->cause == NAMELESS_NO_MEMORY)
        append_memory_hint(accounts, line);
}

static void describe_missing_map(const struct accounts *accounts, struct text *line)
{
    const enum jit_runtime runtime =
        (enum jit_runtime)largest(accounts->without_perf_map, 0, JIT_RUNTIME_COUNT);
    const char *hint = jit_runtime_hints(runtime).perf_map;
    const bool is_unread = unread_language_may_generate(main_unread_language(accounts), runtime);

    if (accounts->without_perf_map[runtime] && !is_unread)
        text_printf(line, "; some generated code is in no perf map%s%s", hint ? ": " : "", hint ?: "");
}

void accounts_list_nameless(const struct accounts *accounts, const char *prefix, struct text *lines)
{
    AUTO_VECTOR struct file_gaps file_gaps = {0};

    lines->failed |= !file_gaps_rank(&accounts->nameless, &file_gaps);
    VECTOR_FOR_EACH (slot, &file_gaps) {
        const struct file_gap *entry = slot->value;

        if (!entry->is_in_file || entry->cause == NAMELESS_UNKNOWN_CODE)
            continue;
        text_printf(lines, "%s: %s ", prefix,
                    entry->cause == NAMELESS_OUTSIDE_SYMBOLS ? "outside the symbols of"
                                                             : "missing symbols for");
        text_append_escaped(lines, entry->description);
        text_append(lines, ": in ");
        append_share(lines, entry->stacks, accounts->reported);
        text_append(lines, " of stacks\n");
    }
}

static void describe_counters(const struct accounts *accounts, enum counter_kind kind, struct text *line)
{
    for (size_t i = 0; i < MAX_TOOL_COUNTERS; i++) {
        const struct tool_counter *counter = &accounts->type.counters[i];

        if (counter->kind != kind || !accounts->counted[i])
            continue;

        const char *mark = strchrnul(counter->text, '{');
        text_printf(line, "; %.*s", (int)(mark - counter->text), counter->text);
        if (kind == COUNTS_SHARE)
            append_share(line, accounts->counted[i], accounts->seen);
        else
            text_printf(line, "%" PRIu64, accounts->counted[i]);
        text_append(line, mark + strspn(mark, "{}"));
    }
}

void accounts_describe(const struct accounts *accounts, struct text *line)
{
    const uint64_t lost = accounts_lost(accounts);
    const struct sample_type *type = &accounts->type;
    const uint64_t count = sample_type_is_weighted(type) ? accounts->events : accounts->reported;

    text_printf(line, "%" PRIu64 " %.*s, ", count, (int)strlen(type->events) - (count == 1), type->events);
    if (sample_type_is_weighted(type))
        text_printf(line, "%" PRIu64 " %s, ", shown_value(type, accounts->reported), shown_unit(type));
    if (accounts->frames) {
        append_share(line, accounts->ends[STACK_WHOLE], accounts->reported);
        text_append(line, " whole stacks, ");
        if (!accounts->is_raw)
            append_share(line, accounts->named_frames, accounts->frames);
        text_append(line, accounts->is_raw ? "user frames left raw, " : " of frames named, ");
    }
    append_amount(accounts, lost, line);
    text_append(line, " lost");
    if (lost) {
        text_append(line, " (");
        append_share(line, lost, accounts->seen);
        text_append(line, ")");
    }
    describe_counters(accounts, COUNTS_UNSEEN, line);
    if (accounts->filtered) {
        text_append(line, "; ");
        append_amount(accounts, accounts->filtered, line);
        text_append(line, " filtered out");
    }
    describe_counters(accounts, COUNTS_SHARE, line);
    describe_counters(accounts, COUNTS_NOTE, line);
    for (size_t i = 0; i < LABEL_ERROR_COUNT; i++) {
        if (!accounts->label_errors[i])
            continue;
        text_append(line, "; ");
        append_amount(accounts, accounts->label_errors[i], line);
        text_printf(line, " %s", label_errors[i].hint);
    }
    describe_missing_stacks(accounts, line);
    if (accounts->ran_out_of_names)
        text_printf(line,
                    "; a run keeps %d names of interpreted or JIT frames, and there were more: start it anew",
                    MAX_FRAME_NAMES);
    describe_unread_language(accounts, line);
    describe_missing_names(accounts, line);
    describe_missing_map(accounts, line);
}

static void itemize(const struct accounts *accounts, enum outcome outcome, const char *prefix,
                    struct text *lines)
{
    static const char *const names[] = {
        [OUTCOME_LOST] = "lost", [OUTCOME_TRUNCATED] = "truncated", [OUTCOME_LABELS] = "labels"};

    for (struct account account = {0}; accounts_next_account(accounts, outcome, &account);) {
        text_printf(lines, "%s: %s, %s: %" PRIu64 " (", prefix, names[outcome], account.cause,
                    account.amount);
        append_share(lines, account.amount,
                     outcome == OUTCOME_TRUNCATED ? accounts->reported : accounts->seen);
        text_append(lines, ")\n");
    }
}

void accounts_itemize(const struct accounts *accounts, const char *prefix, struct text *lines)
{
    text_printf(lines, "%s: seen: %" PRIu64 "\n", prefix, accounts->seen);
    text_printf(lines, "%s: reported: %" PRIu64 "\n", prefix, accounts->reported);
    text_printf(lines, "%s: filtered out: %" PRIu64 "\n", prefix, accounts->filtered);
    if (accounts->in_kernel)
        text_printf(lines, "%s: counted in the kernel: %" PRIu64 "\n", prefix, accounts->in_kernel);
    if (accounts->mapping_overflows)
        text_printf(lines, "%s: overflows of mapping records: %" PRIu64 "\n", prefix,
                    accounts->mapping_overflows);
    for (enum outcome outcome = OUTCOME_LOST; outcome <= OUTCOME_LABELS; outcome++)
        itemize(accounts, outcome, prefix, lines);
}
