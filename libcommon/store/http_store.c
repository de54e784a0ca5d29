/*
 * A store on a server that takes GET and PUT, with time limits and retries. The metadata goes last, so an
 * interrupted upload is completed by the next.
 */
#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "store/extract.h"

enum {
    MAX_STALLS = 3,
    DOWNLOAD_TIMEOUTS = 20, /* a download may take this many times the timeout */
};

#define FIRST_BACKOFF (SECOND / 2)
#define MAX_BACKOFF (30 * SECOND)

struct http_store {
    struct store store;
    const struct http_options *options;
    struct http_client *client;
    unsigned int stalls[2]; /* in a row, of GETs and of PUTs */
};

static const char *method_name(const struct http_request *request)
{
    return request->method == HTTP_PUT ? "PUT" : "GET";
}

static struct error *status_error(const struct http_store *store, const struct http_request *request,
                                  const struct http_response *response)
{
    SCOPED(text) struct text words = {0};

    http_quote(store->client, response->body, &words);

    struct error *error =
        error_new("%s %s%s: the server answered %ld%s", method_name(request), http_client_name(store->client),
                  request->path, response->status, text_string(&words));
    if (response->status == HTTP_UNAUTHORIZED || response->status == HTTP_FORBIDDEN)
        return error_advise(error, "give a token that it accepts, with --token-file or SYMUPLOAD_TOKEN");
    if (response->status == HTTP_TOO_LARGE)
        return error_advise(error, "raise the server's limit on the size of a request");
    return response->status / 100 == 3 ? error_advise(error, "give --to the address that it leads to")
                                       : error;
}

static struct error *transport_error(const struct http_store *store, const struct http_request *request,
                                     const struct http_response *response)
{
    struct error *error =
        error_new("%s %s: %s", method_name(request), http_client_name(store->client), response->failure);

    if (response->outcome == HTTP_UNTRUSTED)
        return error_advise(error, "check the address, or name its authority with --cacert");
    return response->outcome == HTTP_TIMED_OUT ? error_advise(error, "try again, or raise --timeout") : error;
}

static void pause_before_retry(const struct http_response *response, uint64_t tries)
{
    const uint64_t pause = MIN(MAX(FIRST_BACKOFF << MIN(tries, 16), response->retry_after), MAX_BACKOFF);

    nanosleep(&(struct timespec){(time_t)(pause / SECOND), (long)(pause % SECOND)}, NULL);
}

static bool is_worth_retrying(const struct http_response *response)
{
    if (response->status >= HTTP_REDIRECT)
        return response->status == HTTP_TOO_MANY_REQUESTS || response->status >= HTTP_SERVER_ERROR;
    return response->outcome == HTTP_DISCONNECTED;
}

static void set_timeouts(struct http_request *request, uint64_t seconds)
{
    const bool is_download = request->method == HTTP_GET && request->file >= 0;
    struct stat body = {.st_size = (off_t)request->body.size};

    if (request->file >= 0 && !is_download)
        fstat(request->file, &body);
    request->stall_timeout = seconds;
    /* Only a server that never stops can take longer. */
    request->timeout =
        (seconds * (is_download ? DOWNLOAD_TIMEOUTS : 2) + (uint64_t)body.st_size / 1024) * 1000;
}

/* Succeeds on a 2xx status, or on a 404 for a GET. */
static struct error *perform(struct http_store *store, const char *id, const char *name,
                             struct http_request request, struct http_response *response)
{
    const bool is_put = request.method == HTTP_PUT;
    unsigned int *stalls = &store->stalls[is_put];
    SCOPED(text) struct text path = {0};

    /* Otherwise a directory of a thousand programs would wait for hours. */
    if (*stalls == MAX_STALLS)
        return error_new("not tried, since %s has stalled %d times in a row", http_client_name(store->client),
                         MAX_STALLS);
    text_printf(&path, "/buildid/%s/%s", id, name);
    TRY_ALLOC(!path.failed);
    request.path = text_string(&path);
    set_timeouts(&request, store->options->timeout);
    for (uint64_t tries = 0;; tries++) {
        if (!is_put && request.file >= 0 && ftruncate(request.file, 0))
            return error_errno(errno, "cannot write to a temporary file");
        *response = http_perform(store->client, &request);

        const bool is_complete = response->outcome == HTTP_COMPLETE;
        *stalls = response->outcome == HTTP_TIMED_OUT ? *stalls + 1 : 0;
        if ((is_complete && response->status / 100 == 2) || (response->status == HTTP_NOT_FOUND && !is_put))
            return NULL;
        if (tries == store->options->retries || *stalls || !is_worth_retrying(response))
            return is_complete || response->status >= HTTP_REDIRECT
                       ? status_error(store, &request, response)
                       : transport_error(store, &request, response);
        pause_before_retry(response, tries);
    }
}

/* Fetches a file into `fd`; or, if that is -1, its start into `text`. */
static struct error *http_get(struct http_store *store, const char *id, const char *name, int fd,
                              struct text *text, bool *was_found)
{
    struct http_response response;

    TRY(perform(store, id, name, (struct http_request){.method = HTTP_GET, .file = fd}, &response));
    *was_found = response.status != HTTP_NOT_FOUND;
    if (*was_found && http_is_web_page(&response))
        return error_new(
            "GET %s/buildid/%s/%s: the server answered with a web page, perhaps to log in; check "
            "--to and the token",
            http_client_name(store->client), id, name);
    if (*was_found && text)
        text_append_bytes(text, response.body.data, response.body.size);
    return NULL;
}

/* Sends what is in `fd`; or, if that is -1, `text`. */
static struct error *http_put(struct http_store *store, const char *id, const char *name, int fd,
                              const char *text)
{
    const struct http_request request = {
        .method = HTTP_PUT,
        .file = fd,
        .body = {(const uint8_t *)text, text ? strlen(text) : 0},
        .progress = store->options->progress,
        .context = store->options->context,
    };

    return perform(store, id, name, request, &(struct http_response){0});
}

static struct error *query(struct store *base, const char *id, struct entry_state *state)
{
    struct http_store *store = (struct http_store *)base;
    SCOPED(text) struct text metadata = {0};
    bool was_found;

    TRY(http_get(store, id, ENTRY_METADATA, -1, &metadata, &was_found));
    TRY(entry_parse(text_string(&metadata), state));
    if (state->exists)
        return NULL;

    AUTO_CLOSE int symbols = file_open_scratch();
    if (symbols < 0)
        return error_errno(errno, "cannot make a temporary file");
    TRY(http_get(store, id, ENTRY_SYMBOLS, symbols, NULL, &was_found));
    if (was_found)
        *state = state_of_symbols(take_fd(&symbols));
    return NULL;
}

static struct error *put(struct store *base, const char *id, struct entry_state expected,
                         const struct entry_files *files, bool *was_put)
{
    struct http_store *store = (struct http_store *)base;

    (void)expected;
    if (files->program >= 0)
        TRY(http_put(store, id, ENTRY_PROGRAM, files->program, NULL));
    if (files->symbols >= 0)
        TRY(http_put(store, id, ENTRY_SYMBOLS, files->symbols, NULL));
    if (files->metadata)
        TRY(http_put(store, id, ENTRY_METADATA, -1, files->metadata));
    *was_put = true;
    return NULL;
}

static void free_store(struct store *base)
{
    http_client_free(((struct http_store *)base)->client);
    free(base);
}

struct error *http_store_open(const struct http_options *options, struct store **result)
{
    AUTO_FREE struct http_store *store = malloc(sizeof(*store));

    TRY_ALLOC(store);
    *store = (struct http_store){.store = {query, put, free_store}, .options = options};
    TRY(http_client_open(&options->server, &store->client));
    *result = &TAKE(store)->store;
    return NULL;
}
