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
    .help = "Name the frames of a recording that was made with --raw, as folded text or pprof. What cannot "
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

/* A word that is no address gets an answer too, so that each later one stays in its place. */
static void answer(struct address_lookup *lookup, const char *word, struct text *lines, FILE *stream,
                   bool *was_whole)
{
    char *end;

    errno = 0;
    const uint64_t elf_address = strtoull(word, &end, 16);
    text_clear(lines);
    if (isxdigit((unsigned char)*word) && !*end && !errno) {
        address_lookup_describe(lookup, elf_address, lines);
    } else {
        conclude(command_line.tool, error_new("'%s' is no address; give one in hex, as in 0x1189", word));
        text_append(lines, "??\n??:0\n");
        *was_whole = false;
    }
    fputs(text_string(lines), stream);
}

static struct error *name_addresses(const struct symbolize_options *options, bool *was_whole)
{
    struct console console = console_open(command_line.tool, options->shared.quiet);
    AUTO(locator) struct locator *locator = NULL;
    AUTO(address_lookup) struct address_lookup *lookup = NULL;
    AUTO(output) struct output *output = NULL;
    SCOPED(text) struct text lines = {0};
    struct stat input;

    TRY(symbol_files_open(&options->shared, &console, &locator));
    TRY(address_lookup_new(options->program, locator, options->shared.naming, &lookup));
    TRY(output_open(options->shared.output_path, -1, &output));
    VECTOR_FOR_EACH (word, &options->operands)
        answer(lookup, *word, &lines, output_stream(output), was_whole);

    /* Whoever is at the other end of a pipe may be waiting for each answer. */
    const bool is_dialogue = fstat(STDIN_FILENO, &input) || !S_ISREG(input.st_mode);
    for (char word[256]; !options->operands.count && scanf("%255s", word) == 1;) {
        answer(lookup, word, &lines, output_stream(output), was_whole);
        if (is_dialogue)
            TRY(output_flush(output));
    }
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
    return reread_recordings(&options->shared, &options->operands, options->filters, was_whole);
}

int main(int argc, char **argv)
{
    struct symbolize_options options = {.shared = options_for(command_line.tool)};
    bool answered = false, was_whole = true;

    options.shared.default_format = &folded_format;
    options.shared.max_memory = UINT64_MAX;
    options.shared.max_rows = SIZE_MAX;
    options.shared.naming.raw = RAW_IF_NAMELESS;
    reserve_standard_descriptors();
    adjust_process_settings();

    struct error *error = arguments_parse(&command_line, argc, argv, &options, NULL, &answered);
    const int status =
        conclude(command_line.tool, error || answered ? error : symbolize(&options, &was_whole));
    free((void *)options.operands.items);
    options_deinit(&options.shared);
    return status ?: !was_whole;
}
