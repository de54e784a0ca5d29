#include "sample/application_frame.h"

#include "runtimes/runtime.h"

static const char *const system_files[] = {"libc.so", "libc-",  "ld-",      "libpthread",
                                           "libm.so", "librt",  "libgcc_s", "libstdc++",
                                           "libc++",  "[vdso]", NULL};

/* What is linked into programs: names that C reserves, the standard libraries of C++ and Rust, and Node.js.
 */
static const char *const system_functions[] = {"_",       "pthread_", "std::", "<std::", "core::", "<core::",
                                               "alloc::", "<alloc::", "uv_",   "node::", "v8::",   NULL};

static const char *const library_directories[] = {
    "/lib/", "/lib64/", "/usr/lib/x86_64-", "/usr/lib/aarch64-", "/usr/lib64/", "/usr/lib/lib", NULL};

static bool has_any_prefix(const char *string, const char *const *prefixes)
{
    while (prefixes && *prefixes && !has_prefix(string, *prefixes))
        prefixes++;
    return prefixes && *prefixes;
}

/* Beside a runtime's own frames, native ones are mostly its interpreter's, whatever file they are in. */
static enum code_origin origin_of(const struct named_frame *named, const struct symbol *symbol,
                                  bool has_runtime)
{
    const struct module *module = named->frame.module;
    const char *file = named->module_name ?: "";

    if (named->runtime)
        return has_any_prefix(symbol->name, runtime_standard_names(named->runtime)) ? FROM_SYSTEM
                                                                                    : symbol->origin;
    if (has_runtime || (!named->is_named && !module) || has_any_prefix(file, system_files) ||
        is_runtime_file(file) || has_any_prefix(symbol->name, system_functions))
        return FROM_SYSTEM;
    return !named->is_named || (module && has_any_prefix(module->path, library_directories))
               ? FROM_PACKAGE
               : FROM_APPLICATION;
}

struct error *find_application_frame(struct symbolizer *symbolizer, struct stack_part user,
                                     const struct symbol **result)
{
    enum code_origin best = FROM_SYSTEM;
    const struct named_frame *named;
    bool has_runtime = false;

    *result = NULL;
    for (size_t i = 0; i < user.count && !has_runtime; i++) {
        TRY(symbolizer_name(symbolizer, user.frames[i], &named));
        has_runtime = named->runtime;
    }
    for (size_t i = 0; i < user.count && best != FROM_APPLICATION; i++) {
        TRY(symbolizer_name(symbolizer, user.frames[i], &named));
        for (size_t j = 0; j <= named->inlined_count; j++) {
            const struct symbol *symbol = j < named->inlined_count ? &named->inlined[j] : &named->physical;
            const enum code_origin origin = origin_of(named, symbol, has_runtime);

            if (origin < best) {
                best = origin;
                *result = symbol;
            }
        }
    }
    return NULL;
}
