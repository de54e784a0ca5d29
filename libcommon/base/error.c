#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct error no_memory = {.message = "out of memory", .code = ENOMEM};

/* In a variadic function whose last named parameter is `format`: the formatted text, or NULL. */
#define FORMATTED(format)                              \
    ({                                                 \
        va_list arguments_;                            \
        char *text_;                                   \
        va_start(arguments_, format);                  \
        if (vasprintf(&text_, format, arguments_) < 0) \
            text_ = NULL;                              \
        va_end(arguments_);                            \
        text_;                                         \
    })

/* Returns an error of the same kind as `kind`, whose message is the three parts in one allocation. */
static struct error *join(const struct error *kind, const char *head, const char *separator, const char *tail)
{
    if (!head || !tail)
        return error_no_memory();

    const size_t size = strlen(head) + strlen(separator) + strlen(tail) + 1;
    struct error *error = malloc(sizeof(*error) + size);
    if (!error)
        return error_no_memory();

    char *message = (char *)(error + 1);
    snprintf(message, size, "%s%s%s", head, separator, tail);
    *error = (struct error){.message = message, .code = kind->code, .usage = kind->usage};
    if (kind->excerpt)
        error->excerpt = strdup(kind->excerpt);
    return error;
}

struct error *error_new(const char *format, ...)
{
    AUTO_FREE char *text = FORMATTED(format);

    return join(&(struct error){0}, text, "", "");
}

struct error *error_errno(int code, const char *format, ...)
{
    AUTO_FREE char *text = FORMATTED(format);

    return join(&(struct error){.code = code}, text, ": ", strerror(code));
}

struct error *error_usage(const char *format, ...)
{
    AUTO_FREE char *text = FORMATTED(format);

    return join(&(struct error){.usage = true}, text, "", "");
}

struct error *error_advise(struct error *error, const char *format, ...)
{
    AUTO(error) struct error *cause = error;
    AUTO_FREE char *text = FORMATTED(format);

    return join(cause, cause->message, "; ", text);
}

struct error *error_context(struct error *error, const char *format, ...)
{
    AUTO(error) struct error *cause = error;
    AUTO_FREE char *text = FORMATTED(format);

    return join(cause, text, ": ", cause->message);
}

struct error *error_with_excerpt(struct error *error, const char *excerpt)
{
    AUTO(error) struct error *plain = error;
    struct error kind = *plain;

    kind.excerpt = (char *)excerpt;
    return join(&kind, plain->message, "", "");
}

struct error *error_no_memory(void)
{
    return (struct error *)&no_memory;
}

void error_free(struct error *error)
{
    if (!error || error == &no_memory)
        return;
    free(error->excerpt);
    free(error);
}
