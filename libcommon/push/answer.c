#include "push/answer.h"

#include "base/file.h"
#include "base/protobuf.h"

enum {
    RESPONSE_PARTIAL_SUCCESS = 1, /* of ExportProfilesServiceResponse */
    PARTIAL_REJECTED_PROFILES = 1,
    PARTIAL_ERROR_MESSAGE = 2,
    STATUS_MESSAGE = 2, /* of google.rpc.Status, which is the body of an error */
};

static bool is_protobuf(const struct http_response *response)
{
    return strcasestr(response->content_type, "protobuf");
}

static void read_partial_success(const struct endpoint *endpoint, struct bytes body, uint64_t *rejected,
                                 struct text *reason)
{
    const struct bytes partial = protobuf_find(body, RESPONSE_PARTIAL_SUCCESS);
    const struct bytes message = protobuf_find(partial, PARTIAL_ERROR_MESSAGE);
    struct reader fields = reader_at(partial, 0);

    for (struct protobuf_field field; protobuf_next(&fields, &field);)
        if (field.number == PARTIAL_REJECTED_PROFILES && !field.bytes.data && field.value <= INT64_MAX)
            *rejected = field.value;
    if (!*rejected && !message.size)
        return;
    text_append(reason,
                *rejected ? "the server rejected some profiles" : "the server took all, with a warning");
    http_quote(endpoint->client, message, reason);
}

static const char *advice_for(const struct endpoint *endpoint, const struct http_response *response)
{
    if (response->outcome == HTTP_UNTRUSTED)
        return "check the address, or name its authority with --push-cacert";
    if (path_ends_with(http_client_name(endpoint->client), ":4317") ||
        has_prefix(response->content_type, "application/grpc"))
        return "that port is for gRPC, which is not spoken; OTLP over HTTP is usually on 4318";
    switch (response->status) {
    case HTTP_UNAUTHORIZED:
    case HTTP_FORBIDDEN:
        return "give a token that it accepts, with --push-token-file or WHOLESTACK_PUSH_TOKEN";
    case HTTP_NOT_FOUND:
        return "check --push-format, and that a collector has a pipeline for profiles";
    case HTTP_TOO_LARGE:
        return "raise the server's limit on the size of a request";
    default:
        return response->status / 100 == 3 ? "give --push the address that it leads to" : NULL;
    }
}

static bool is_retryable(long status)
{
    return status == HTTP_TOO_MANY_REQUESTS || status == HTTP_BAD_GATEWAY || status == HTTP_UNAVAILABLE ||
           status == HTTP_GATEWAY_TIMEOUT;
}

struct answer answer_judge(const struct endpoint *endpoint, const struct http_response *response)
{
    SCOPED(text) struct text reason = {0};
    struct answer answer = {.verdict = VERDICT_REFUSED};

    /* A status settles it, even if the rest of the answer is cut off. */
    if (response->status / 100 < 2) {
        answer.verdict = VERDICT_RETRY;
        text_append(&reason, response->failure);
    } else if (response->status >= HTTP_REDIRECT) {
        answer.verdict = is_retryable(response->status) ? VERDICT_RETRY : VERDICT_REFUSED;
        text_printf(&reason, "the server answered %ld", response->status);
        if (response->status == HTTP_NOT_FOUND && endpoint->path)
            text_printf(&reason, " with %s added to the URL", endpoint->path);
        http_quote(endpoint->client,
                   is_protobuf(response) ? protobuf_find(response->body, STATUS_MESSAGE) : response->body,
                   &reason);
    } else if (http_is_web_page(response)) {
        text_append(&reason,
                    "the server answered with a web page, perhaps to log in; check --push and the token");
    } else {
        answer.verdict = VERDICT_ACCEPTED;
        if (endpoint->protocol == &otlp_protocol && is_protobuf(response))
            read_partial_success(endpoint, response->body, &answer.rejected_profiles, &reason);
    }

    const char *advice = answer.verdict == VERDICT_ACCEPTED ? NULL : advice_for(endpoint, response);
    if (advice)
        text_printf(&reason, "; %s", advice);
    text_append_escaped(&answer.reason, text_string(&reason));
    return answer;
}

void answer_deinit(struct answer *answer)
{
    text_deinit(&answer->reason);
}
