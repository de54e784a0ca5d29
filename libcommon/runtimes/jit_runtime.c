#include "runtimes/jit_runtime.h"

#include <fnmatch.h>

static const struct {
    const char *files; /* a pattern of fnmatch(), with FNM_EXTMATCH */
    struct jit_hints hints;
} runtimes[JIT_RUNTIME_COUNT] = {
    [JIT_HOTSPOT] = {"libjvm.so",
                     {"run `jcmd PID Compiler.perfmap` before the report, or java with "
                      "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
                      "run java with -XX:+PreserveFramePointer"}},
    [JIT_NODE] = {"@(node|nodejs|libnode.so*)", {"run node with --perf-basic-prof", NULL}},
    [JIT_DOTNET] = {"libcoreclr.so", {"run it with DOTNET_PerfMapEnabled=1", NULL}},
    [JIT_ERLANG] = {"beam.smp", {"run erl with +JPperf true", NULL}},
    [JIT_PHP] = {"?(lib)php?(-fpm|-cgi)*([0-9.])?(so)",
                 {"PCRE's has no names; run php with -d pcre.jit=0 to do without it, and with -d "
                  "opcache.jit_debug=16 "
                  "to name OPcache's where PHP's frames are not read",
                  NULL}},
    [JIT_LUAJIT] = {"?(lib)luajit*", {"build LuaJIT with -DLUAJIT_USE_PERFTOOLS", NULL}},
};

struct jit_hints jit_runtime_hints(enum jit_runtime runtime)
{
    return runtimes[runtime].hints;
}

const char *jit_runtime_frame_type(enum jit_runtime runtime)
{
    static const char *const types[JIT_RUNTIME_COUNT] = {
        [JIT_HOTSPOT] = "jvm", [JIT_NODE] = "v8js", [JIT_DOTNET] = "dotnet",
        [JIT_ERLANG] = "beam", [JIT_PHP] = "php",   [JIT_LUAJIT] = "luajit"};

    return types[runtime];
}

enum jit_runtime jit_runtime_of_file(const char *name)
{
    for (enum jit_runtime runtime = 0; runtime < JIT_RUNTIME_COUNT; runtime++)
        if (runtimes[runtime].files && !fnmatch(runtimes[runtime].files, name, FNM_EXTMATCH))
            return runtime;
    return JIT_UNKNOWN;
}

enum jit_runtime jit_runtime_of_process(const struct address_space *space)
{
    AUTO_VECTOR struct loaded_modules modules = {0};
    enum jit_runtime found = JIT_UNKNOWN;

    error_free(address_space_list(space, &modules));
    VECTOR_FOR_EACH (loaded, &modules) {
        const enum jit_runtime runtime = jit_runtime_of_file(loaded->start.module->name);

        if (runtime == JIT_UNKNOWN)
            continue;
        if (found != JIT_UNKNOWN && found != runtime)
            return JIT_UNKNOWN;
        found = runtime;
    }
    return found;
}
