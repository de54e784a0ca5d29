/* The options that send each report to a server. */
#include "base/clock.h"
#include "cli/options.h"

#define DEFAULT_INTERVAL (10 * SECOND)

enum {
    OPTION_PUSH = 0x100,
    OPTION_FORMAT,
    OPTION_TOKEN_FILE,
    OPTION_HEADER_FILE,
    OPTION_CERTIFICATES,
};

static struct error *settle(struct options *options)
{
    const struct push_options *push = &options->push;

    if (!push->url && (push->format || push->token_file || push->header_file || push->certificates))
        return error_usage("there is nowhere to push to; give --push a URL");
    if (!push->url)
        return NULL;
    options->interval = options->interval ?: DEFAULT_INTERVAL;
    if (options->output_path || options->format)
        return NULL;
    /* This format keeps all labels, and has no lines of its own around the reports. */
    options->format = &json_format;
    options->output_path = "/dev/null";
    options->discards_reports = true;
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    /* clang-format off */
    switch (key) {
    case OPTION_PUSH:         options->push.url = argument; return 0;
    case OPTION_FORMAT:       options->push.format = argument; return 0;
    case OPTION_TOKEN_FILE:   options->push.token_file = argument; return 0;
    case OPTION_HEADER_FILE:  options->push.header_file = argument; return 0;
    case OPTION_CERTIFICATES: options->push.certificates = argument; return 0;
    case ARGP_KEY_END:        return arguments_check(state, settle(options));
    default:                  return ARGP_ERR_UNKNOWN;
    }
    /* clang-format on */
}

static const struct argp_option table[] = {
    {"push", OPTION_PUSH, "URL", 0,
     "Send each interval (default 10 s) to this server; 'env' for OTEL_EXPORTER_OTLP_ENDPOINT",
     SECTION_OUTPUT},
    {"push-format", OPTION_FORMAT, "FORMAT", 0, "otlp (the default), pyroscope or parca", 0},
    {"push-token-file", OPTION_TOKEN_FILE, "FILE", 0, "A bearer token (or WHOLESTACK_PUSH_TOKEN)", 0},
    {"push-header-file", OPTION_HEADER_FILE, "FILE", 0, "Headers, one a line (or WHOLESTACK_PUSH_HEADER)", 0},
    {"push-cacert", OPTION_CERTIFICATES, "FILE", 0, "Trust only these certificate authorities", 0},
    {0},
};

const struct argp push_options = {.options = table, .parser = parse};
