/* symupload: publishes the symbols of programs to a store, by build id. */
#include <inttypes.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/options.h"
#include "http/credentials.h"
#include "session/console.h"
#include "session/startup.h"
#include "store/publish.h"
#include "store/sources.h"

struct upload {
    struct options shared;
    struct path_list paths;
    struct http_options http;
    struct credential header, token;

    struct publishing publishing;
    struct console console;
    const char *current;
    size_t uploaded, skipped, failed;
};

enum {
    OPTION_TO = 0x100,
    OPTION_WHOLE,
    OPTION_GO_TABLE,
    OPTION_DYNAMIC_SYMBOLS,
    OPTION_HEADER_FILE,
    OPTION_TOKEN_FILE,
    OPTION_CERTIFICATES,
    OPTION_TIMEOUT,
    OPTION_RETRIES,
};

static const struct argp_option table[] = {
    {NULL, 0, NULL, 0, "What to publish:", 1},
    {"pid", 'p', "PID,...", 0, "All that these processes have mapped", 0},
    {"symbols", 's', "PATH,...", 0, "More places to look for debug files", 0},
    {"whole", OPTION_WHOLE, NULL, 0, "The programs themselves too", 0},
    {"upload-gopclntab", OPTION_GO_TABLE, NULL, 0, "A stripped Go program's function table", 0},
    {"upload-dynamic-symbols", OPTION_DYNAMIC_SYMBOLS, NULL, 0, "Files that have only their exported names",
     0},
    {NULL, 0, NULL, 0, "Where:", 2},
    {"to", OPTION_TO, "STORE", 0, "A directory, or an http:// or https:// URL", 0},
    {"token-file", OPTION_TOKEN_FILE, "FILE", 0, "A bearer token (or SYMUPLOAD_TOKEN)", 0},
    {"header-file", OPTION_HEADER_FILE, "FILE", 0, "Headers, one a line (or SYMUPLOAD_HEADER)", 0},
    {"cacert", OPTION_CERTIFICATES, "FILE", 0, "Trust only these certificate authorities", 0},
    {"timeout", OPTION_TIMEOUT, "SECONDS", 0, "Give up on a server that stalls this long (default 30)", 0},
    {"retries", OPTION_RETRIES, "N", 0, "After an answer of 429 or 5xx (default 3)", 0},
    {NULL, 0, NULL, 0, "Output:", 3},
    {"dry-run", 'n', NULL, 0, "Ask the store, and change nothing", 0},
    {"quiet", 'q', NULL, 0, "Only errors and warnings", 0},
    {0},
};

static struct error *check_options(const struct upload *upload)
{
    const char *store = upload->http.server.url;

    if (!store || !*store)
        return error_usage("no store; name a directory or a URL with --to");
    if (strstr(store, "://") && !http_is_url(store))
        return error_usage("--to takes a directory, or a URL that starts with http:// or https://");
    if (!upload->paths.count && !upload->shared.target.pids.count)
        return error_usage("nothing to publish; name files or directories, or a process with -p");
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct upload *upload = state->input;
    struct publish_options *publish = &upload->publishing.options;
    struct error *error = NULL;

    /* clang-format off */
    switch (key) {
    case 'p':                    error = parse_ids("pid for -p", argument, &upload->shared.target.pids); break;
    case 's':                    error = parse_symbol_paths(argument, &upload->shared); break;
    case OPTION_WHOLE:           publish->whole = true; break;
    case OPTION_GO_TABLE:        publish->go_table = true; break;
    case OPTION_DYNAMIC_SYMBOLS: publish->dynamic_symbols = true; break;
    case 'n':                    publish->dry_run = true; break;
    case 'q':                    upload->shared.quiet = true; break;
    case OPTION_TO:              upload->http.server.url = argument; break;
    case OPTION_TOKEN_FILE:      upload->token.path = argument; break;
    case OPTION_HEADER_FILE:     upload->header.path = argument; break;
    case OPTION_CERTIFICATES:    upload->http.server.certificates = argument; break;
    case OPTION_TIMEOUT:         error = parse_seconds("time limit", argument, &upload->http.timeout); break;
    case OPTION_RETRIES:         error = parse_number("number of retries", argument, 0, 20, &upload->http.retries); break;
    case ARGP_KEY_ARG:           return VECTOR_PUSH(&upload->paths, argument) ? 0 : ENOMEM;
    case ARGP_KEY_END:           error = check_options(upload); break;
    default:                     return ARGP_ERR_UNKNOWN;
    }
    /* clang-format on */
    return arguments_check(state, error);
}

static const struct command_line command_line = {
    .tool = "symupload",
    .operands = "--to STORE [PATH...]",
    .help = "Publish the symbols of programs, without their code or data sections, to a store that "
            "symbolize, gdb and debuginfod's clients can read.\v"
            "Examples:\n"
            "  {prefix}symupload --to ./store build/\n"
            "  {prefix}symupload --to ./store --upload-gopclntab -p 185\n"
            "  {prefix}symupload --to https://symbols.example/store --token-file token build/",
    .groups = (const struct argp *const[]){&(struct argp){.options = table, .parser = parse}, NULL},
};

static void describe(const struct publication *done, bool dry_run, struct text *line)
{
    static const char *const reasons[] = {
        [PUBLISH_NEEDS_GO_TABLE] = "a stripped Go program; --upload-gopclntab ships its function table",
        [PUBLISH_NEEDS_DYNAMIC_SYMBOLS] = "only dynamic symbols; --upload-dynamic-symbols ships them",
        [PUBLISH_NEEDS_PROGRAM] = "a debug file with no build id; it goes with the program that links to it",
        [PUBLISH_NO_SYMBOLS] = "no symbols",
    };

    text_append(line, done->outcome >= PUBLISH_NOT_BETTER ? "skipped "
                      : dry_run                           ? "would upload "
                                                          : "uploaded ");
    text_append_escaped(line, done->path);
    text_printf(line, " (%s): ", done->key.text);
    if (done->outcome > PUBLISH_NOT_BETTER)
        text_append(line, reasons[done->outcome]);
    else if (done->outcome == PUBLISH_NOT_BETTER)
        text_printf(line, "the store has %s", rank_name(done->rank_before));
    else if (done->outcome == PUBLISH_ADDED_SPLIT_UNITS)
        text_append(line, "the split DWARF that its entry lacked");
    else if (done->outcome == PUBLISH_ADDED_PROGRAM)
        text_append(line, "the executable");
    else if (done->outcome == PUBLISH_ADDED_METADATA)
        text_append(line, "the metadata that its entry lacked");
    else
        text_append(line, rank_name(done->rank));
    if (done->outcome == PUBLISH_REPLACED)
        text_printf(line, ", in place of %s", rank_name(done->rank_before));
    if (done->lacks_go_table && done->outcome < PUBLISH_NOT_BETTER)
        text_append(line, "; --upload-gopclntab would add lines and inlined calls");
}

static void on_published(void *context, const struct publication *done)
{
    struct upload *upload = context;
    SCOPED(text) struct text line = {0};

    ++*(done->outcome < PUBLISH_NOT_BETTER ? &upload->uploaded : &upload->skipped);
    describe(done, upload->publishing.options.dry_run, &line);
    console_clear_status(&upload->console);
    if (!upload->shared.quiet)
        puts(text_string(&line));
    else if (done->outcome == PUBLISH_NEEDS_GO_TABLE)
        console_warn(&upload->console, text_string(&line));
    fflush(stdout);
    if (done->split_problem) {
        text_clear(&line);
        publication_describe_split_problem(done, &line);
        console_warn(&upload->console, text_string(&line));
    }
}

static bool show_progress(void *context, uint64_t done, uint64_t total)
{
    struct upload *upload = context;

    if (total)
        console_status(&upload->console, "sending %s: %" PRIu64 " of %" PRIu64 " KiB", upload->current,
                       done >> 10, total >> 10);
    return true;
}

static struct error *on_module(void *context, const struct module *module)
{
    struct upload *upload = context;

    upload->current = module->name;
    console_status(&upload->console, "reading %s", module->name);
    return publish_module(&upload->publishing, module);
}

static void on_failure(void *context, struct error *error)
{
    struct upload *upload = context;

    console_clear_status(&upload->console);
    error->code = 0; /* a broken pipe to the store is no reason to keep quiet */
    conclude(command_line.tool, error);
    upload->failed++;
}

/* What is being published may hold its own debug files. */
static struct error *open_locator(struct upload *upload, struct locator **locator)
{
    struct locator_options *files = &upload->shared.files;
    struct stat status;

    VECTOR_FOR_EACH (path, &upload->paths) {
        AUTO(object) struct object *object = object_try_open(-1, *path);

        if (object || (!stat(*path, &status) && S_ISDIR(status.st_mode) && !access(*path, R_OK)))
            TRY_ALLOC(VECTOR_PUSH(&files->supplied, *path));
    }
    files->debuginfod = false;
    return locator_new(files, locator);
}

static struct error *run(struct upload *upload)
{
    AUTO(locator) struct locator *locator = NULL;
    AUTO(store) struct store *store = NULL;
    SCOPED(text) struct text headers = {0};
    const bool dry_run = upload->publishing.options.dry_run;

    upload->console = console_open(command_line.tool, upload->shared.quiet);
    TRY(open_locator(upload, &locator));
    if (http_is_url(upload->http.server.url)) {
        if (IS_STATIC_BUILD)
            return error_new(
                "HTTP is left out of this static build; give --to a directory, or use a build that "
                "is not static");
        TRY(credentials_read(&upload->header, &upload->token, &headers));
        upload->http.server.headers = text_string(&headers);
        TRY(http_store_open(&upload->http, &store));
    } else {
        TRY(directory_store_open(upload->http.server.url, dry_run, &store));
    }
    upload->publishing =
        (struct publishing){store, locator, upload->publishing.options, on_published, upload};
    visit_sources(&upload->paths, &upload->shared.target.pids,
                  &(struct source_visitor){on_module, on_failure, upload});
    console_say(&upload->console, "%zu %s, %zu skipped, %zu failed", upload->uploaded,
                dry_run ? "to upload" : "uploaded", upload->skipped, upload->failed);
    return NULL;
}

int main(int argc, char **argv)
{
    struct upload upload = {
        .shared = options_for(command_line.tool),
        .header = {.option = "--header-file", .variable = "SYMUPLOAD_HEADER"},
        .token = {.option = "--token-file", .variable = "SYMUPLOAD_TOKEN"},
        .http = {.server.option = "--to",
                 .timeout = 30,
                 .retries = 3,
                 .progress = show_progress,
                 .context = &upload},
    };
    bool answered = false;

    reserve_standard_descriptors();
    adjust_process_settings();

    struct error *error = arguments_parse(&command_line, argc, argv, &upload, NULL, &answered);
    const int status = conclude(command_line.tool, error || answered ? error : run(&upload));
    free((void *)upload.paths.items);
    options_deinit(&upload.shared);
    return status ?: upload.failed > 0;
}
