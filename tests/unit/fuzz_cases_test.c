/* Replays the fuzz targets' seeds and kept cases, which tests/fuzz/seed has written out. */
#include <glob.h>

#include "support.h"
#include "tests/fuzz/targets.h"

static bool replay(const struct fuzz_target *target, const char *path)
{
    AUTO_CLOSE int fd = file_open_regular_in_root(-1, path);
    struct stat status = {0};

    assert_true(fd >= 0 && !fstat(fd, &status) && status.st_size);

    /* Of just its size, so that the sanitizer sees a read past the end. */
    const size_t size = MAX((size_t)status.st_size, 1);
    AUTO_FREE uint8_t *input = malloc(size);
    assert_true(input && file_read_at(fd, input, size, 0));
    return target->run((struct bytes){input, size});
}

static void survives_its_cases_and_understands_some(void **state)
{
    const struct fuzz_target *target = *state;
    SCOPED(text) struct text pattern = {0};
    size_t understood = 0;
    glob_t found;

    text_printf(&pattern, FIXTURES "/../fuzz/seeds/%s/*", target->name);
    assert_int_equal(glob(text_string(&pattern), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        understood += replay(target, found.gl_pathv[i]);
    globfree(&found);
    assert_true(understood > 0);
}

int main(void)
{
    SCOPED(arena) struct arena names = {0};
    struct CMUnitTest tests[FUZZ_TARGET_COUNT];

    for (size_t i = 0; i < FUZZ_TARGET_COUNT; i++)
        tests[i] = (struct CMUnitTest){
            .name = arena_printf(&names, "the_%s_target_survives_its_cases_and_understands_some",
                                 fuzz_targets[i].name),
            .test_func = survives_its_cases_and_understands_some,
            .initial_state = (void *)&fuzz_targets[i],
        };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
