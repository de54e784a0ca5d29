/* symbolize: names the raw frames of recordings, or the addresses of one file. */
#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>

#include "cli/options.h"
#include "session/rereading.h"
#include "session/startup.h"
#include "session/symbol_files.h"
#include "symbols/address_lookup.h"

struct symbolize_options {
    struct options shared;
    struct path_list operands;
    const char *program;
    bool filters;
};

enum {
    OPTION_FILTER = 0x100,
    BATCH_SIZE = 1 << 17, /* addresses of a file that are looked up together */
};

static const struct argp_option table[] = {
    {"exe", 'e', "FILE", 0, "Name addresses in this file, as addr2line -fiC does", SECTION_NAMES},
    {"inlines", 'i', NULL, OPTION_HIDDEN, NULL, 0},
    {NULL, 'C', NULL, OPTION_HIDDEN, NULL, 0},
    {"filter", OPTION_FILTER, NULL, 0, "Copy any text, such as trace's, with its raw frames named",
     SECTION_OUTPUT},
    {"annotations", 'a', NULL, 0, "Folded: mark inlined frames _[i]", SECTION_OUTPUT},
    {0},
};

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct symbolize_options *own = state->input;

    switch (key) {
    case 'e':
        own->program = argument;
        return 0;
    case 'i': /* out of addr2line's habit */
    case 'C':
        return 0;
    case OPTION_FILTER:
        own->filters = true;
        return 0;
    case 'a':
        own->shared.style.annotations = true;
        return 0;
    case ARGP_KEY_ARG:
        return VECTOR_PUSH(&own->operands, argument) ? 0 : ENOMEM;
    case ARGP_KEY_END:
        if (own->program || own->filters)
            ignore_ending(&own->shared, "-e and --filter keep their own layouts");
        if (own->program && own->shared.format != &folded_format)
            return arguments_check(state,
                                   error_usage("-e answers in addr2line's layout only; drop the format"));
        if (own->filters && (own->program || own->shared.format != &folded_format ||
                             own->shared.has_label_keys || own->shared.filter.conditions.count))
            return arguments_check(
                state,
                error_usage("--filter keeps the text as it is; drop -e, the format, --labels and --where"));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct command_line command_line = {
    .tool = "symbolize",
    .operands = "[RECORDING...]\n-e FILE [ADDRESS...]",
    .help =
        "Name the frames of a recording that was made with --raw, as folded text, JSON or pprof. What cannot "
        "be named stays raw. Needs no root.\v"
        "Examples:\n"
        "  {prefix}symbolize -s ./store < cpu.raw | flamegraph.pl > cpu.svg\n"
        "  {prefix}symbolize -s build/ -o named.pb.gz host1.pb.gz host2.pb.gz\n"
        "  {prefix}symbolize -e ./app 0x1189",
    .groups =
        (const struct argp *const[]){&short_symbols_option, &naming_options,
                                     &(struct argp){.options = table, .parser = parse}, &download_options,
                                     &format_options, &label_options, &output_options, NULL},
};

static bool parse_address(const char *word, uint64_t *elf_address)
{
    char *end;

    errno = 0;
    *elf_address = strtoull(word, &end, 16);
    return isxdigit((unsigned char)*word) && !*end && !errno;
}

/* A word that is no address gets an answer too, so that each later one stays in its place. */
static struct error *answer(struct address_lookup *lookup, const struct path_list *words, FILE *stream,
                            bool *was_whole)
{
    AUTO_VECTOR VECTOR(uint64_t) elf_addresses = { 0 };
    SCOPED(text) struct text lines = {0};
    uint64_t elf_address;

    VECTOR_FOR_EACH (word, words)
        TRY_ALLOC(!parse_address(*word, &elf_address) || VECTOR_PUSH(&elf_addresses, elf_address));
    address_lookup_prepare(lookup, elf_addresses.items, elf_addresses.count);
    VECTOR_FOR_EACH (word, words) {
        text_clear(&lines);
        if (parse_address(*word, &elf_address)) {
            TRY(address_lookup_describe(lookup, elf_address, &lines));
        } else {
            conclude(command_line.tool,
                     error_new("'%s' is no address; give one in hex, as in 0x1189", *word));
            text_append(&lines, "??\n??:0\n");
            *was_whole = false;
        }
        fputs(text_string(&lines), stream);
    }
    return NULL;
}

static struct error *answer_input(struct address_lookup *lookup, struct output *output, bool *was_whole)
{
    struct stat input;
    /* Whoever is at the other end of a pipe may be waiting for each answer. */
    const size_t batch_size = fstat(STDIN_FILENO, &input) || !S_ISREG(input.st_mode) ? 1 : BATCH_SIZE;

    for (;;) {
        SCOPED(arena) struct arena arena = {0};
        AUTO_VECTOR struct path_list words = {0};

        for (char word[256]; words.count < batch_size && scanf("%255s", word) == 1;) {
            const char *copy = arena_string(&arena, word);

            TRY_ALLOC(copy && VECTOR_PUSH(&words, copy));
        }
        TRY(answer(lookup, &words, output_stream(output), was_whole));
        if (words.count < batch_size)
            return NULL;
        TRY(output_flush(output));
    }
}

static struct error *name_addresses(const struct symbolize_options *options, bool *was_whole)
{
    struct console console = console_open(command_line.tool, options->shared.quiet);
    AUTO(locator) struct locator *locator = NULL;
    AUTO(address_lookup) struct address_lookup *lookup = NULL;
    AUTO(output) struct output *output = NULL;
    /* An answer in C++ runs to kilobytes, and by default each would be a write of its own. */
    static char buffer[256 << 10];

    TRY(symbol_files_open(&options->shared, &console, &locator));
    TRY(address_lookup_new(options->program, locator, options->shared.naming, &lookup));
    TRY(output_open(options->shared.output_path, -1, &output));
    setvbuf(output_stream(output), buffer, _IOFBF, sizeof(buffer));
    TRY(options->operands.count ? answer(lookup, &options->operands, output_stream(output), was_whole)
                                : answer_input(lookup, output, was_whole));
    symbol_files_warn(locator, true, &console);
    return output_commit(output);
}

static struct error *symbolize(struct symbolize_options *options, bool *was_whole)
{
    if (options->program)
        return name_addresses(options, was_whole);
    if (!options->operands.count && isatty(STDIN_FILENO))
        return error_usage("no recording; name a file, or pipe one in");
    if (!options->operands.count)
        TRY_ALLOC(VECTOR_PUSH(&options->operands, "-"));
    return reread_recordings(
        &options->shared,
        &(struct rereading_request){.paths = options->operands, .filters = options->filters}, was_whole);
}

int main(int argc, char **argv)
{
    struct symbolize_options options = {.shared = options_for_recordings(command_line.tool)};
    bool answered = false, was_whole = true;

    options.shared.default_format = &folded_format;
    reserve_standard_descriptors();
    adjust_process_settings();

    struct error *error = arguments_parse(&command_line, argc, argv, &options, NULL, &answered);
    const int status =
        conclude(command_line.tool, error || answered ? error : symbolize(&options, &was_whole));
    free((void *)options.operands.items);
    options_deinit(&options.shared);
    return status ?: !was_whole;
}
