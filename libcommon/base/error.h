/*
 * Errors that carry their message.
 *
 * A function that can fail returns `struct error *`, NULL on success, and the caller owns it.
 * A message is one line for the user: what failed, why, and what to do.
 */
#pragma once

#include "base/cleanup.h"
#include "base/macros.h"

struct error {
    const char *message;
    char *excerpt; /* lines that show where, already safe to print; or NULL */
    int code;      /* the errno behind it, or 0 */
    bool usage;    /* the command line is wrong on its face */
};

/* Returns from the calling function if `call` fails. */
#define TRY(call)                              \
    do {                                       \
        struct error *const failure_ = (call); \
        if (failure_)                          \
            return failure_;                   \
    } while (0)

/* Returns from the calling function if `allocation` gives NULL or false. */
#define TRY_ALLOC(allocation)         \
    do {                              \
        if (!(allocation))            \
            return error_no_memory(); \
    } while (0)

#define NEW_ERROR MUST_USE __attribute__((returns_nonnull))

NEW_ERROR struct error *error_new(const char *format, ...) PRINTF_LIKE(1);

/* Appends ": " and the text of the errno value `code`. */
NEW_ERROR struct error *error_errno(int code, const char *format, ...) PRINTF_LIKE(2);

/* An error in the command line itself. */
NEW_ERROR struct error *error_usage(const char *format, ...) PRINTF_LIKE(1);

/* Appends "; " and what to do about it. Consumes `error`. */
NEW_ERROR struct error *error_advise(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Prepends what was being done and ": ". Consumes `error`. */
NEW_ERROR struct error *error_context(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Gives it a copy of `excerpt`, in place of any that it had. Consumes `error`. */
NEW_ERROR struct error *error_with_excerpt(struct error *error, const char *excerpt);

/* Allocates nothing. */
NEW_ERROR struct error *error_no_memory(void);

void error_free(struct error *error);
DEFINE_AUTO(error)
