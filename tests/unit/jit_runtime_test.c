#include "support.h"

#include "runtimes/jit_runtime.h"

TEST(a_runtime_is_known_by_the_names_that_distributions_give_its_file)
{
    static const struct {
        const char *file;
        enum jit_runtime runtime;
    } cases[] = {
        {"libjvm.so", JIT_HOTSPOT},
        {"node", JIT_NODE},
        {"libnode.so.108", JIT_NODE},
        {"libcoreclr.so", JIT_DOTNET},
        {"beam.smp", JIT_ERLANG},
        {"php", JIT_PHP},
        {"php8.2", JIT_PHP},
        {"php-fpm8.2", JIT_PHP},
        {"libphp8.2.so", JIT_PHP},
        {"libluajit-5.1.so.2.1.0", JIT_LUAJIT},
        {"node_exporter", JIT_UNKNOWN},
        {"phpspy", JIT_UNKNOWN},
        {"python3.12", JIT_UNKNOWN},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_int_equal(jit_runtime_of_file(cases[i].file), cases[i].runtime);
}

RUN_TESTS(T(a_runtime_is_known_by_the_names_that_distributions_give_its_file))
