#include "push/endpoint.h"

#include <errno.h>

#include "base/file.h"
#include "base/percent.h"
#include "http/credentials.h"

#define NO_GRPC "gRPC is not spoken, only OTLP as http/protobuf, which a collector takes on port 4318"

enum {
    DEFAULT_TIMEOUT = 10000,
};

struct variable {
    char name[64];
    const char *value; /* NULL if it is not set, or empty */
    bool is_for_profiles;
};

/* The form for profiles prevails over the one for all signals. Neither is for the stores' own protocols. */
static struct variable otlp_variable(const struct endpoint *endpoint, const char *ending)
{
    static const char *const signals[] = {"PROFILES_", ""};

    for (size_t i = 0; i < ARRAY_SIZE(signals) && endpoint->protocol == &otlp_protocol; i++) {
        struct variable variable = {.is_for_profiles = *signals[i]};

        snprintf(variable.name, sizeof(variable.name), "OTEL_EXPORTER_OTLP_%s%s", signals[i], ending);
        variable.value = getenv(variable.name);
        if (variable.value && *variable.value)
            return variable;
    }
    return (struct variable){0};
}

static struct error *find_url(const struct push_options *options, struct endpoint *endpoint,
                              struct variable *url, struct text *warnings)
{
    const struct variable protocol = otlp_variable(endpoint, "PROTOCOL");
    const bool is_from_environment = !strcmp(options->url, "env");

    *url = is_from_environment ? otlp_variable(endpoint, "ENDPOINT")
                               : (struct variable){.name = "--push", .value = options->url};
    if (!url->value && endpoint->protocol != &otlp_protocol)
        return error_usage("--push env is for OTLP; give --push the server's URL");
    if (!url->value)
        return error_new(
            "--push env needs OTEL_EXPORTER_OTLP_ENDPOINT, which is not set; set it, or give a URL");
    if (protocol.value && strcasecmp(protocol.value, "http/protobuf") != 0) {
        if (is_from_environment)
            return error_new("%s is %s; " NO_GRPC, protocol.name, protocol.value);
        text_printf(warnings, "%s is ignored: " NO_GRPC "\n", protocol.name);
    }
    if (!http_is_url(url->value))
        return error_usage("%s takes a URL that starts with http:// or https://; %s", url->name,
                           has_prefix(url->value, "grpc") ? NO_GRPC : "an example is http://localhost:4318");
    return NULL;
}

static struct error *read_settings(struct endpoint *endpoint)
{
    const struct variable timeout = otlp_variable(endpoint, "TIMEOUT"),
                          compression = otlp_variable(endpoint, "COMPRESSION");

    endpoint->timeout = timeout.value ? strtoull(timeout.value, NULL, 10) : DEFAULT_TIMEOUT;
    if (timeout.value &&
        (timeout.value[strspn(timeout.value, "0123456789")] || endpoint->timeout > INT32_MAX))
        return error_new("%s is '%s'; give it in milliseconds, as in 10000", timeout.name, timeout.value);

    const bool is_gzip = !compression.value || !strcasecmp(compression.value, "gzip");
    if (!is_gzip && strcasecmp(compression.value, "none") != 0)
        return error_new("%s is '%s'; use gzip or none", compression.name, compression.value);
    endpoint->compresses = is_gzip && endpoint->protocol->takes_gzip;
    return NULL;
}

/* Takes `given`, or else the variable's. */
static struct error *find_file(const struct endpoint *endpoint, const char *given, const char *ending,
                               const char **path)
{
    const struct variable variable = otlp_variable(endpoint, ending);

    *path = given ?: variable.value;
    /* The path is not shown, since a key itself is easily put in its place. */
    if (*path && access(*path, R_OK))
        return error_errno(errno, "cannot read the file that %s names",
                           given ? "--push-cacert" : variable.name);
    return NULL;
}

/* The variable is "name=value,name=value". A header that `headers` has already prevails. */
static struct error *add_otlp_headers(const struct endpoint *endpoint, struct text *headers)
{
    const struct variable variable = otlp_variable(endpoint, "HEADERS");
    AUTO_FREE char *list = strdup(variable.value ?: "");
    SCOPED(text) struct text start = {0};

    TRY_ALLOC(list);
    for (char *rest = list, *pair; (pair = strsep(&rest, ","));) {
        const char *name = percent_decode(strsep(&pair, "="));

        if (name && !*name && !pair)
            continue;

        const char *value = pair ? percent_decode(pair) : NULL;
        if (!name || !*name || strpbrk(name, ": \t\r\n") || !value || strpbrk(value, "\r\n"))
            return error_new("%s is not of the form name=value,name=value; write a comma in a value as %%2C, "
                             "and a percent sign as %%25",
                             variable.name);
        text_clear(&start);
        text_printf(&start, "\n%s:", name);
        if (!strcasestr(text_string(headers), text_string(&start)))
            text_printf(headers, "%s %s", text_string(&start), value);
    }
    TRY_ALLOC(!start.failed && !headers->failed);
    return NULL;
}

struct error *endpoint_open(const struct push_options *options, struct endpoint *endpoint,
                            struct text *warnings)
{
    const struct credential header = {"--push-header-file", "WHOLESTACK_PUSH_HEADER", options->header_file};
    const struct credential token = {"--push-token-file", "WHOLESTACK_PUSH_TOKEN", options->token_file};
    SCOPED(text) struct text headers = {0};
    struct http_server server = {0};
    struct variable url;

    endpoint->protocol = options->format ? export_protocol_named(options->format) : &otlp_protocol;
    if (!endpoint->protocol)
        return error_usage("unknown --push-format '%s'; use otlp, pyroscope or parca", options->format);
    if (IS_STATIC_BUILD)
        return error_new("this static build cannot push, since HTTP is left out; write files with --format "
                         "otlp, or use a build that is not static");
    TRY(find_url(options, endpoint, &url, warnings));
    TRY(read_settings(endpoint));
    TRY(find_file(endpoint, options->certificates, "CERTIFICATE", &server.certificates));
    TRY(find_file(endpoint, NULL, "CLIENT_CERTIFICATE", &server.client_certificate));
    TRY(find_file(endpoint, NULL, "CLIENT_KEY", &server.client_key));
    TRY(credentials_read(&header, &token, &headers));
    TRY(add_otlp_headers(endpoint, &headers));
    server.option = url.name;
    server.url = url.value;
    server.headers = text_string(&headers);
    TRY(http_client_open(&server, &endpoint->client));
    if (!url.is_for_profiles && !path_ends_with(http_client_name(endpoint->client), endpoint->protocol->path))
        endpoint->path = endpoint->protocol->path;
    return NULL;
}

void endpoint_deinit(struct endpoint *endpoint)
{
    http_client_free(endpoint->client);
}
