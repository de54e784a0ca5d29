/*
 * A store on a server that takes GET and PUT, with time limits and retries. The metadata goes last, so an
 * interrupted upload is completed by the next. No error shows a header, a password or a query. Redirects are
 * not followed, since they would carry those to wherever they lead.
 */
#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "store/extract.h"

enum {
    HTTP_REDIRECT = 300,
    HTTP_NOT_FOUND = 404,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVER_ERROR = 500,
    MAX_QUOTE_LENGTH = 120,
    SECRET_PIECE = 6,
    MAX_STALLS = 3,
    DOWNLOAD_TIMEOUTS = 20, /* a download may take this many times the timeout */
};

#define MAX_RESPONSE_SIZE ((curl_off_t)16 << 30)
#define FIRST_BACKOFF (SECOND / 2)
#define MAX_BACKOFF (30 * SECOND)

struct http_store {
    struct store store;
    const struct http_options *options;
    CURL *curl;
    struct curl_slist *headers;
    char *base;             /* the URL, without a last slash or a query */
    char *shown;            /* the same without any password, for messages */
    char *query;            /* may be NULL */
    unsigned int stalls[2]; /* in a row, of GETs and of PUTs */
    char curl_error[CURL_ERROR_SIZE];
};

struct request {
    const char *method;
    const char *id;
    const char *name;
    int file;         /* the body of a PUT, or of the answer to a GET; or -1 */
    const char *text; /* the body of a PUT that has no file */
    uint64_t transferred;
    long status;
    struct text response;
};

static void request_deinit(struct request *request)
{
    text_deinit(&request->response);
}

static bool is_put(const struct request *request)
{
    return !strcmp(request->method, "PUT");
}

static size_t write_response(const char *bytes, size_t size, size_t count, void *context)
{
    struct request *request = context;

    text_append_bytes(&request->response, bytes,
                      MIN(size * count, ENTRY_MAX_METADATA - request->response.chars.count));
    if (is_put(request) || request->file < 0)
        return size * count;

    const ssize_t written = pwrite(request->file, bytes, size * count, (off_t)request->transferred);
    request->transferred += size * count;
    return (size_t)MAX(written, 0);
}

static size_t read_body(char *buffer, size_t size, size_t count, void *context)
{
    struct request *request = context;
    const ssize_t length = request->text
                               ? (ssize_t)strnlen(request->text + request->transferred, size * count)
                               : pread(request->file, buffer, size * count, (off_t)request->transferred);

    if (length < 0)
        return CURL_READFUNC_ABORT;
    if (request->text)
        memcpy(buffer, request->text + request->transferred, (size_t)length);
    request->transferred += (uint64_t)length;
    return (size_t)length;
}

static int rewind_body(void *context, curl_off_t offset, int origin)
{
    ((struct request *)context)->transferred = (uint64_t)offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    const struct http_options *options = context;

    (void)to_get, (void)got;
    if (options->progress && to_send > 0)
        options->progress(options->context, (uint64_t)sent, (uint64_t)to_send);
    return 0;
}

static void prepare(struct http_store *store, struct request *request, const char *url)
{
    const struct http_options *options = store->options;
    const bool is_download = !is_put(request) && request->file >= 0;
    CURL *curl = store->curl;
    struct stat body = {.st_size = request->text ? (off_t)strlen(request->text) : 0};

    if (request->file >= 0)
        fstat(request->file, &body);
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "wholestack/" WHOLESTACK_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, store->headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, store->curl_error);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)options->timeout);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)options->timeout);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1024L);
    curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, MAX_RESPONSE_SIZE);
    /* Only a server that never stops can take longer. */
    curl_easy_setopt(curl, CURLOPT_TIMEOUT,
                     (long)options->timeout * (is_download ? DOWNLOAD_TIMEOUTS : 2) +
                         (long)(body.st_size / 1024));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, write_response);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
    if (options->certificates) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->certificates);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (!is_put(request))
        return;
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)body.st_size);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, read_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, request);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, rewind_body);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, request);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, options);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

static bool holds_a_piece(const char *response, const char *word, size_t length)
{
    const size_t piece = MIN(length, SECRET_PIECE);

    for (size_t i = 0; piece && i + piece <= length; i++)
        if (memmem(response, strlen(response), word + i, piece))
            return true;
    return false;
}

/* A server may well repeat a header that it objects to, or a part of it. How it would write a password or a
 * query cannot be known. */
static bool may_hold_a_secret(const struct http_store *store, const char *response)
{
    for (const struct curl_slist *header = store->headers; header; header = header->next) {
        const char *word = strchr(header->data, ':') + 1;

        for (size_t length; *(word += strspn(word, " \t")); word += length) {
            length = strcspn(word, " \t");
            if (!has_prefix(word, "Bearer ") && holds_a_piece(response, word, length))
                return true;
        }
    }
    return strcmp(store->base, store->shown) != 0 || store->query;
}

/* Appends the first words of a response body, without markup. */
static void quote(const char *response, struct text *words)
{
    bool in_tag = false, after_space = true;

    for (; *response && words->chars.count < MAX_QUOTE_LENGTH && !has_prefix(response, "</title>");
         response++) {
        const bool is_space = in_tag || *response == '<' || isspace((unsigned char)*response);

        if (!is_space)
            text_printf(words, "%s%c", after_space ? " " : "", *response);
        after_space = is_space;
        in_tag = (in_tag || *response == '<') && *response != '>';
    }
}

static struct error *status_error(const struct http_store *store, const struct request *request)
{
    SCOPED(text) struct text words = {0};

    quote(text_string(&request->response), &words);
    if (may_hold_a_secret(store, text_string(&words)))
        text_clear(&words);

    struct error *error = error_new("%s %s/buildid/%s/%s: the server answered %ld%s%s", request->method,
                                    store->shown, request->id, request->name, request->status,
                                    words.chars.count ? ":" : "", text_string(&words));
    if (request->status == 401 || request->status == 403)
        return error_advise(error, "give a token that it accepts, with --token-file or SYMUPLOAD_TOKEN");
    if (request->status == 413)
        return error_advise(error, "raise the server's limit on the size of a request");
    return request->status / 100 == 3 ? error_advise(error, "give --to the address that it leads to") : error;
}

static void pause_before_retry(const struct http_store *store, uint64_t tries)
{
    curl_off_t asked = 0;

    curl_easy_getinfo(store->curl, CURLINFO_RETRY_AFTER, &asked);

    const uint64_t pause = MIN(
        MAX(FIRST_BACKOFF << MIN(tries, 16), (uint64_t)MIN(MAX(asked, 0), INT32_MAX) * SECOND), MAX_BACKOFF);
    nanosleep(&(struct timespec){(time_t)(pause / SECOND), (long)(pause % SECOND)}, NULL);
}

static bool is_worth_retrying(CURLcode code, long status)
{
    if (status >= HTTP_REDIRECT)
        return status == HTTP_TOO_MANY_REQUESTS || status >= HTTP_SERVER_ERROR;
    return code == CURLE_GOT_NOTHING || code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
           code == CURLE_PARTIAL_FILE;
}

static struct error *transport_error(const struct http_store *store, const struct request *request,
                                     CURLcode code)
{
    struct error *error = error_new("%s %s: %s", request->method, store->shown,
                                    *store->curl_error ? store->curl_error : curl_easy_strerror(code));

    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return error_advise(error, "check the address, or name its authority with --cacert");
    return code == CURLE_OPERATION_TIMEDOUT ? error_advise(error, "try again, or raise --timeout") : error;
}

/* Succeeds on a 2xx status, or on a 404 for a GET. */
static struct error *perform(struct http_store *store, struct request *request)
{
    SCOPED(text) struct text url = {0};
    unsigned int *stalls = &store->stalls[is_put(request)];

    /* Otherwise a directory of a thousand programs would wait for hours. */
    if (*stalls == MAX_STALLS)
        return error_new("not tried, since %s has stalled %d times in a row", store->shown, MAX_STALLS);
    text_printf(&url, "%s/buildid/%s/%s%s%s", store->base, request->id, request->name,
                store->query ? "?" : "", store->query ?: "");
    TRY_ALLOC(!url.failed);
    for (uint64_t tries = 0;; tries++) {
        if (!is_put(request) && request->file >= 0 && ftruncate(request->file, 0))
            return error_errno(errno, "cannot write to a temporary file");
        request->transferred = 0;
        text_clear(&request->response);
        prepare(store, request, text_string(&url));

        const CURLcode code = curl_easy_perform(store->curl);
        curl_easy_getinfo(store->curl, CURLINFO_RESPONSE_CODE, &request->status);
        *stalls = code == CURLE_OPERATION_TIMEDOUT ? *stalls + 1 : 0;
        if ((code == CURLE_OK && request->status / 100 == 2) ||
            (request->status == HTTP_NOT_FOUND && !is_put(request)))
            return NULL;
        /* An error status may come while the body is still being sent. */
        if (tries == store->options->retries || *stalls || !is_worth_retrying(code, request->status))
            return code == CURLE_OK || request->status >= HTTP_REDIRECT
                       ? status_error(store, request)
                       : transport_error(store, request, code);
        pause_before_retry(store, tries);
    }
}

/* Fetches a file into `fd`; or, if that is -1, its start into `text`. */
static struct error *http_get(struct http_store *store, const char *id, const char *name, int fd,
                              struct text *text, bool *was_found)
{
    SCOPED(request) struct request request = {"GET", id, name, .file = fd};
    const char *type = NULL;

    TRY(perform(store, &request));
    *was_found = request.status != HTTP_NOT_FOUND;

    /* A login page answers an upload with 200 too, and stores nothing. */
    curl_easy_getinfo(store->curl, CURLINFO_CONTENT_TYPE, &type);
    if (*was_found && type && !strncasecmp(type, "text/html", 9) &&
        strchr(text_string(&request.response), '<'))
        return error_new(
            "GET %s/buildid/%s/%s: the server answered with a web page, perhaps to log in; check "
            "--to and the token",
            store->shown, id, name);
    if (*was_found && text)
        text_append(text, text_string(&request.response));
    return NULL;
}

/* Sends what is in `fd`; or, if that is -1, `text`. */
static struct error *http_put(struct http_store *store, const char *id, const char *name, int fd,
                              const char *text)
{
    SCOPED(request) struct request request = {"PUT", id, name, .file = fd, .text = text};

    return perform(store, &request);
}

static struct error *add_headers(struct http_store *store, const char *lines)
{
    for (size_t length; *(lines += strspn(lines, "\r\n")); lines += length) {
        length = strcspn(lines, "\r\n");

        AUTO_FREE char *line = strndup(lines, length);
        TRY_ALLOC(line);
        if (!strchr(line, ':') || strcspn(line, ": ") != strcspn(line, ":") || line[0] == ':')
            return error_new("a header is not of the form \"Name: value\"; a bare token goes in --token-file "
                             "or SYMUPLOAD_TOKEN");

        struct curl_slist *longer = curl_slist_append(store->headers, line);
        TRY_ALLOC(longer);
        store->headers = longer;
    }
    return NULL;
}

/* Takes the last slashes off. */
static char *url_text(CURLU *url)
{
    char *text = NULL;

    curl_url_get(url, CURLUPART_URL, &text, 0);
    for (size_t length = text ? strlen(text) : 0; length && text[length - 1] == '/';)
        text[--length] = '\0';
    return text;
}

static struct error *parse_url(struct http_store *store, CURLU *url)
{
    TRY_ALLOC(url);

    const CURLUcode code = curl_url_set(url, CURLUPART_URL, store->options->url, 0);
    if (code)
        return error_usage("--to is no URL: %s; write odd characters as %%XX", curl_url_strerror(code));
    curl_url_get(url, CURLUPART_QUERY, &store->query, 0);
    curl_url_set(url, CURLUPART_QUERY, NULL, 0);
    curl_url_set(url, CURLUPART_FRAGMENT, NULL, 0);
    store->base = url_text(url);
    curl_url_set(url, CURLUPART_USER, NULL, 0);
    curl_url_set(url, CURLUPART_PASSWORD, NULL, 0);
    store->shown = url_text(url);
    TRY_ALLOC(store->base && store->shown);
    return NULL;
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
    struct http_store *store = (struct http_store *)base;

    curl_easy_cleanup(store->curl);
    curl_slist_free_all(store->headers);
    curl_free(store->base);
    curl_free(store->shown);
    curl_free(store->query);
    free(store);
}

struct error *http_store_open(const struct http_options *options, struct store **result)
{
    struct http_store *store = malloc(sizeof(*store));

    TRY_ALLOC(store);
    *store = (struct http_store){{query, put, free_store}, options, .curl = curl_easy_init()};

    AUTO(store) struct store *owned = &store->store;
    TRY_ALLOC(store->curl);

    CURLU *url = curl_url();
    struct error *error = parse_url(store, url);
    curl_url_cleanup(url);
    TRY(error);
    TRY(add_headers(store, options->headers));
    *result = TAKE(owned);
    return NULL;
}
