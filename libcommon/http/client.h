/*
 * An HTTP client for one server, for one thread at a time. Nothing that it gives for a message shows a
 * header, a password or a query. Redirects are not followed, since they would carry those to wherever they
 * lead.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct http_server {
    const char *option; /* that gave the URL, for messages */
    const char *url;
    const char *headers;            /* one a line; secret */
    const char *certificates;       /* a file of authorities to trust in place of the system's; or NULL */
    const char *client_certificate; /* files, or NULL */
    const char *client_key;
};

/* Whether it starts with http:// or https://. */
bool http_is_url(const char *text);

struct http_client;

/* Loads libcurl. The names of the files must outlive the client. */
struct error *http_client_open(const struct http_server *server, struct http_client **result);
void http_client_free(struct http_client *client);
DEFINE_AUTO(http_client)

/* Returns the URL as messages show it, without a last slash. */
const char *http_client_name(const struct http_client *client);

enum http_method {
    HTTP_GET,
    HTTP_PUT,
    HTTP_POST,
};

struct http_request {
    enum http_method method;
    const char *path;         /* below the server's URL; NULL for that URL as it was given */
    int file;                 /* the body to send, or where the answer to a GET goes; or -1 */
    struct bytes body;        /* to send, if there is no file */
    const char *content_type; /* or NULL */
    bool is_gzipped;
    uint64_t timeout;       /* for all of it, in milliseconds; 0 for none */
    uint64_t stall_timeout; /* in seconds without progress; 0 for none */
    /* Called at least once a second, with the bytes of the body. False gives the request up. May be NULL. */
    bool (*progress)(void *context, uint64_t sent, uint64_t total);
    void *context;
};

/* How far the exchange got. */
enum http_outcome {
    HTTP_COMPLETE,
    HTTP_TIMED_OUT,
    HTTP_DISCONNECTED,
    HTTP_UNTRUSTED, /* the server's certificate */
    HTTP_FAILED,    /* in any other way, as when nothing listens */
};

enum {
    HTTP_REDIRECT = 300,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_TOO_LARGE = 413,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVER_ERROR = 500,
    HTTP_BAD_GATEWAY = 502,
    HTTP_UNAVAILABLE = 503,
    HTTP_GATEWAY_TIMEOUT = 504,
};

/* Its strings are valid until the client's next request. */
struct http_response {
    enum http_outcome outcome;
    const char *failure;  /* in words, unless it is complete */
    long status;          /* 0 if none came. An error status may come while the body is still being sent. */
    uint64_t sent;        /* bytes of the request's body, over both tries if there were two */
    uint64_t retry_after; /* in nanoseconds from now, whichever form the header had; 0 without one */
    const char *content_type;
    struct bytes body; /* its first 64 KiB, with a NUL after them */
};

/* Tries once; or twice, if a connection that was kept from the last request ends without an answer. */
struct http_response http_perform(struct http_client *client, const struct http_request *request);

/* A login page answers any request with 200, and stores nothing. */
bool http_is_web_page(const struct http_response *response);

/* Appends a colon and the first words of what the server `said`, without markup; or nothing, if they may hold
 * a secret. They still have to be escaped. */
void http_quote(const struct http_client *client, struct bytes said, struct text *message);
