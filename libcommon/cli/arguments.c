#include "cli/arguments.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/abbreviations.h"

#define SHORTEST_PERIOD (10 * MILLISECOND)

enum {
    MAX_GROUPS = 28,
};

struct parsing {
    const struct command_line *line;
    void *input;
    bool answered;
};

/* The examples are kept from argp, which would count each "{prefix}" in them when it wraps lines. */
static bool show_help(const struct argp_state *state, const struct command_line *line)
{
    SCOPED(text) struct text name = {0}, examples = {0};
    const char *separator = strchr(line->help, '\v');

    append_with_prefix(&name, line->tool, "{prefix}");
    text_append(&name, line->tool);
    append_with_prefix(&examples, line->tool, separator ? separator + 1 : "");
    if (name.failed || examples.failed)
        return false;
    argp_help(state->root_argp, stdout, ARGP_HELP_SHORT_USAGE | ARGP_HELP_PRE_DOC | ARGP_HELP_LONG,
              (char *)text_string(&name));
    if (separator)
        printf("\n%s\n", text_string(&examples));
    return true;
}

static error_t parse_basics(int key, char *argument, struct argp_state *state)
{
    struct parsing *parsing = state->input;

    (void)argument;
    switch (key) {
    case ARGP_KEY_INIT:
        for (size_t i = 0; parsing->line->groups[i]; i++)
            state->child_inputs[i] = parsing->input;
        return 0;
    case 'h':
        if (!show_help(state, parsing->line))
            return arguments_check(state, error_no_memory());
        break;
    case 'V':
        printf("%s (wholestack) %s\n", parsing->line->tool, WHOLESTACK_VERSION);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    parsing->answered = true;
    return ECANCELED;
}

/* The last group: gets the operands that no other wanted. */
static error_t refuse_operand(int key, char *argument, struct argp_state *state)
{
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    return arguments_check(state, error_usage("unexpected argument '%s'", argument));
}

static error_t run_argp(struct parsing *parsing, int argc, char **argv)
{
    static const struct argp_option basics[] = {
        {"help", 'h', NULL, 0, "Show this help", -1},
        {"version", 'V', NULL, 0, "Show the version", -1},
        {0},
    };
    static const struct argp leftovers = {.parser = refuse_operand};
    struct argp_child children[MAX_GROUPS + 2] = {0};
    const struct argp *const *groups = parsing->line->groups;
    SCOPED(arena) struct arena tables = {0};
    size_t count = 0;

    for (; count < MAX_GROUPS && groups[count]; count++)
        children[count].argp = abbreviations_keep(groups[count], groups, &tables) ?: groups[count];
    children[count].argp = &leftovers;

    const struct argp root = {.options = basics,
                              .parser = parse_basics,
                              .args_doc = parsing->line->operands,
                              .doc = parsing->line->help,
                              .children = children};
    return argp_parse(&root, argc, argv, ARGP_NO_EXIT | ARGP_NO_HELP | ARGP_IN_ORDER, NULL, parsing);
}

/* Returns how many arguments come before "--". */
static int count_ours(int argc, char **argv)
{
    int count = 1;

    while (count < argc && strcmp(argv[count], "--") != 0)
        count++;
    return count;
}

struct error *arguments_parse(const struct command_line *line, int argc, char **argv, void *input,
                              char *const **command, bool *answered)
{
    struct parsing parsing = {.line = line, .input = input};
    const int ours = command ? count_ours(argc, argv) : argc;

    if (ours == argc - 1)
        return error_usage("no command after --; name one, or leave the -- out");
    if (ours < argc)
        *command = argv + ours + 1;
    argv[0] = (char *)line->tool;

    /* getopt reports errors only by printing to stderr, so that is captured. */
    AUTO_FREE char *message = NULL;
    size_t size;
    FILE *real_stderr = stderr, *captured = open_memstream(&message, &size);
    TRY_ALLOC(captured);
    stderr = captured;
    const error_t code = run_argp(&parsing, ours, argv);
    stderr = real_stderr;
    TRY_ALLOC(!fclose(captured));

    *answered = parsing.answered;
    if (parsing.answered && (fflush(stdout) || ferror(stdout)))
        return error_errno(errno, "cannot write the answer");
    if (!code)
        fputs(message, stderr); /* the parsers' warnings */
    if (!code || parsing.answered)
        return NULL;

    char *second_line = strstr(message, "\nTry ");
    const int length = (int)(second_line ? (size_t)(second_line - message) : size);
    const int prefix = MIN(length, (int)strlen(line->tool) + 2);
    if (second_line || !memchr(message, ';', size))
        return error_usage("%.*s; see {prefix}%s --help", length - prefix, message + prefix, line->tool);
    return error_usage("%s", message + prefix);
}

error_t arguments_check(const struct argp_state *state, struct error *error)
{
    if (!error)
        return 0;
    fprintf(state->err_stream, "%s: %s", state->name, error->message);
    error_free(error);
    return EINVAL;
}

/* Returns where the digits end, or NULL if there are none or too many. */
static const char *scan_number(const char *text, uint64_t *number)
{
    char *end;

    errno = 0;
    *number = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !errno ? end : NULL;
}

struct error *parse_number(const char *what, const char *text, uint64_t least, uint64_t most,
                           uint64_t *number)
{
    const char *end = scan_number(text, number);

    if (end && !*end && *number >= least && *number <= most)
        return NULL;
    return error_usage("'%s' is no good as the %s; give a whole number from %" PRIu64 " to %" PRIu64, text,
                       what, least, most);
}

struct error *parse_time(const char *text, uint64_t *nanoseconds)
{
    static const struct {
        const char *name;
        uint64_t size;
    } units[] = {{"", SECOND}, {"ms", MILLISECOND}, {"s", SECOND}, {"m", 60 * SECOND}, {"h", 3600 * SECOND}};
    uint64_t whole, billionths = 0;
    const char *end = *text == '.' ? (whole = 0, text) : scan_number(text, &whole);

    if (end && *end == '.' && isdigit((unsigned char)end[1]))
        for (uint64_t place = SECOND; isdigit((unsigned char)*++end);)
            billionths += (uint64_t)(*end - '0') * (place /= 10);
    for (size_t i = 0; end && i < ARRAY_SIZE(units); i++) {
        if (!strcmp(end, units[i].name) && whole <= INT32_MAX * SECOND / units[i].size) {
            *nanoseconds = whole * units[i].size + billionths * (units[i].size / MILLISECOND) / 1000;
            return NULL;
        }
    }
    return error_usage("'%s' is no good as a time; give seconds, or a unit as in 200ms, 1.5s, 2m or 1h",
                       text);
}

struct error *parse_seconds(const char *what, const char *text, uint64_t *seconds)
{
    return parse_number(what, text, 1, INT32_MAX, seconds);
}

struct error *parse_period(const char *what, const char *text, uint64_t *nanoseconds)
{
    AUTO(error) struct error *error = parse_time(text, nanoseconds);

    if (!error && *nanoseconds >= SHORTEST_PERIOD)
        return NULL;
    return error_usage(
        "'%s' is no good as the %s; give seconds, or a unit as in 200ms, 1.5s or 2m, from 10ms up", text,
        what);
}

struct error *parse_cpu(const char *what, const char *text, int32_t *cpu)
{
    uint64_t number;

    *cpu = -1;
    if (!strcmp(text, "-1"))
        return NULL;
    TRY(parse_number(what, text, 0, INT32_MAX, &number));
    *cpu = (int32_t)number;
    return NULL;
}

struct error *parse_size(const char *what, const char *text, uint64_t least, uint64_t most, uint64_t *size)
{
    const char *end = scan_number(text, size);
    const int suffix = end ? toupper((unsigned char)*end) : 0;
    const unsigned int shift = suffix == 'K' ? 10 : suffix == 'M' ? 20 : suffix == 'G' ? 30 : 0;

    if (end && !end[shift != 0] && *size <= most >> shift && (*size <<= shift) >= least)
        return NULL;

    SCOPED(text) struct text range = {0};
    text_append_size(&range, least);
    text_append(&range, " to ");
    text_append_size(&range, most);
    return error_usage("'%s' is no good as the %s; give a number of bytes from %s", text, what,
                       text_string(&range));
}

char *next_list_item(char **list)
{
    for (char *item; (item = strsep(list, ","));) {
        item += strspn(item, " \t\r\n");
        for (size_t length = strlen(item); length && isspace((unsigned char)item[length - 1]); length--)
            item[length - 1] = '\0';
        if (*item)
            return item;
    }
    return NULL;
}

struct error *parse_ids(const char *what, char *list, struct pid_list *ids)
{
    const size_t before = ids->count;

    if (strstr(list, ",,"))
        return error_usage("'%s' lacks a %s between two commas; add it, or drop a comma", list, what);
    /* Spaces and newlines separate too, for -p "$(pidof nginx)". */
    for (char *item; (item = strsep(&list, ", \t\r\n"));) {
        uint64_t id;

        if (!*item)
            continue;
        TRY(parse_number(what, item, 1, INT32_MAX, &id));
        TRY_ALLOC(VECTOR_PUSH(ids, (uint32_t)id));
    }
    return ids->count > before ? NULL : error_usage("no %s; name at least one", what);
}
