#include <ctype.h>

#include "base/file.h"
#include "cli/options.h"

enum {
    OPTION_SYMBOLS = 0x100,
    OPTION_LINES,
    OPTION_NO_INLINE,
    OPTION_NO_NATIVE,
    OPTION_NO_DEMANGLE,
    OPTION_NO_DEBUGINFOD,
    OPTION_RAW,
    OPTION_SAVE_SYMBOLS,
};

struct error *refuse_file_after_offset(const struct argp_state *state)
{
    const char *next = state->next < state->argc ? state->argv[state->next] : "";
    const bool is_last = state->next && path_ends_with(state->argv[state->next - 1], "s");

    /* A probe pattern with a path also has a colon, and no duration or kernel function looks like a file. */
    if (is_last && *next != '-' && !strchr(next, ':') &&
        (strpbrk(next, "/,") || strstr(next, ".so") || path_ends_with(next, ".debug") ||
         (!isdigit((unsigned char)*next) && !access(next, F_OK))))
        return error_usage("here -s is bcc's --offset, and takes no file; use --symbols %s", next);
    return NULL;
}

struct error *parse_symbol_paths(char *list, struct options *options)
{
    struct path_list *paths = &options->files.supplied;
    const size_t before = paths->count;

    for (const char *path; (path = next_list_item(&list));)
        TRY_ALLOC(VECTOR_PUSH(paths, path));
    return paths->count > before ? NULL : error_usage("--symbols is empty; name a file or a directory");
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case 's':
    case OPTION_SYMBOLS:
        return arguments_check(state, parse_symbol_paths(argument, options));
    case OPTION_LINES:
        options->naming.lines = options->style.lines = true;
        return 0;
    case OPTION_NO_INLINE:
        options->naming.inlines = false;
        return 0;
    case OPTION_NO_NATIVE:
        options->drops_native_frames = true;
        return 0;
    case OPTION_NO_DEMANGLE:
        options->naming.demangle = false;
        return 0;
    case OPTION_RAW:
        options->naming.raw = RAW_ALWAYS;
        return 0;
    case OPTION_SAVE_SYMBOLS:
        options->save_directory = argument;
        return 0;
    case OPTION_NO_DEBUGINFOD:
        options->files.debuginfod = false;
        return 0;
    case ARGP_KEY_END:
        if (options->drops_native_frames && options->naming.raw == RAW_ALWAYS)
            return arguments_check(state, error_usage("raw frames do not say whether they are native; give "
                                                      "--no-native to symbolize or stackview later"));
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option table[] = {
    {NULL, 0, NULL, 0, "Names:", SECTION_NAMES},
    {"symbols", OPTION_SYMBOLS, "PATH,...", 0, "Programs, debug files and directories, matched by build id",
     0},
    {"lines", OPTION_LINES, NULL, 0, "Add each frame's source file and line", 0},
    {"no-inline", OPTION_NO_INLINE, NULL, 0, "No frames for inlined functions", 0},
    {"no-native", OPTION_NO_NATIVE, NULL, 0, "Only a runtime's own frames, and the library that they called",
     0},
    {"no-demangle", OPTION_NO_DEMANGLE, NULL, 0, "Leave C++ and Rust names mangled", 0},
    {0},
};

static const struct argp_option short_table[] = {
    {NULL, 's', "PATH,...", 0, "The same as --symbols", SECTION_NAMES}, {0}};

static const struct argp_option download_table[] = {
    {"no-debuginfod", OPTION_NO_DEBUGINFOD, NULL, 0, "Do not ask the servers in DEBUGINFOD_URLS",
     SECTION_NAMES},
    {0},
};

static const struct argp_option raw_table[] = {
    {"raw", OPTION_RAW, NULL, 0, "Leave user frames as file, build id and offset, for symbolize",
     SECTION_NAMES},
    {0}};

static const struct argp_option save_table[] = {{"save-symbols", OPTION_SAVE_SYMBOLS, "DIR", 0,
                                                 "Put the symbols of each file in the stacks into this store",
                                                 SECTION_NAMES},
                                                {0}};

const struct argp raw_option = {.options = raw_table, .parser = parse};
const struct argp save_option = {.options = save_table, .parser = parse};
const struct argp naming_options = {.options = table, .parser = parse};
const struct argp short_symbols_option = {.options = short_table, .parser = parse};
const struct argp download_options = {.options = download_table, .parser = parse};
