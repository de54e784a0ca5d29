/* What the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/file.h"
#include "elf/module.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define RUN_TESTS(...)                                    \
    int main(void)                                        \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }

#define T(name) cmocka_unit_test(name)

void assert_ok(struct error *error);

/* Consumes `error`. */
void assert_fails_with(struct error *error, const char *part_of_message);

static inline void pipe_release(FILE **pipe)
{
    if (*pipe)
        assert_int_equal(pclose(*pipe), 0);
}

/* Runs a shell command, whose output is the expected value. For AUTO(pipe). */
FILE *oracle(const char *format, ...) PRINTF_LIKE(1);

/* Returns the path of the C library that the tests run with. */
const char *libc_path(void);

/* Returns a module for a file. Free its object. */
struct module module_for(const char *path);

/* A seeded generator, so that a failure comes back. */
uint64_t next_random(uint64_t *seed);
