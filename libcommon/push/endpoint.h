/* Where reports are pushed and how, by the options and OpenTelemetry's OTEL_EXPORTER_OTLP_* variables. */
#pragma once

#include "formats/export.h"
#include "http/client.h"

/* As typed. */
struct push_options {
    const char *url;    /* NULL if nothing is pushed */
    const char *format; /* NULL for the default */
    const char *token_file;
    const char *header_file;
    const char *certificates;
};

struct endpoint {
    const struct export_protocol *protocol;
    struct http_client *client;
    const char *path; /* as in a request */
    uint64_t timeout; /* the same */
    bool compresses;
};

/* Checks what it can without asking the server. `options` must outlive the endpoint, which starts as zeros.
 */
struct error *endpoint_open(const struct push_options *options, struct endpoint *endpoint,
                            struct text *warnings);
void endpoint_deinit(struct endpoint *endpoint);
