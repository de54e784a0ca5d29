#include "probe/sites/warnings.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "elf/elf_symbols.h"
#include "probe/sites/inlined_copies.h"
#include "probe/sites/name_filter.h"
#include "probe/types/calling.h"
#include "symbols/module_symbols.h"

enum {
    QUICK_FILE_SIZE = 256 << 10, /* a few milliseconds' work */
};

void warn_once(struct text *warnings, const char *format, ...)
{
    SCOPED(text) struct text line = {0};
    char raw[PROBE_MAX_LENGTH];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_append_escaped(&line, raw);
    text_append(&line, "\n");
    if (!strstr(text_string(warnings), text_string(&line)))
        text_append(warnings, text_string(&line));
}

static void warn_of_absence(struct text *warnings, const struct probe_spec *spec,
                            const struct user_site *site, struct absence absence)
{
    if (absence.static_program)
        warn_once(warnings,
                  "%s is linked statically, so it does not use %s; if it has its own copy, use %c:%s:%s",
                  absence.static_program, site->module->path, PROBE_KIND_LETTERS[spec->kind],
                  absence.static_program, spec->name);
    else
        warn_once(warnings,
                  "process %" PRIu32 " has not loaded %s, and gives no events there until it does; "
                  "/proc/%" PRIu32 "/maps lists the files to name",
                  absence.pid, site->module->path, absence.pid);
}

static bool imports_or_defines(const struct object *object, const char *name, bool may_define)
{
    struct elf_symbol symbol;

    return elf_imports(object, name) || (may_define && elf_symbol_named(object, name, true, &symbol));
}

/* A static C program has the unwinder too, for cancelled threads, but no C++ or Rust personality. */
static bool has_exceptions(const struct object *object)
{
    return elf_imports(object, "__cxa_throw") || elf_imports(object, "_Unwind_RaiseException") ||
           imports_or_defines(object, "__gxx_personality_v0", true) ||
           imports_or_defines(object, "rust_eh_personality", true);
}

static bool has_coroutines(const struct object *object)
{
    return imports_or_defines(object, "makecontext", object_is_program(object)) ||
           imports_or_defines(object, "make_fcontext", object_is_program(object));
}

bool object_leaves_calls_midway(const struct object *object)
{
    return has_exceptions(object) || has_coroutines(object);
}

/*
 * An unwinder finds the kernel's address where the caller's was, and takes that for the end of the stack.
 * And the kernel keeps one list of pending returns for a thread, whichever stack each was on.
 */
static const char *return_hazard(const struct user_site *site, bool is_new_file)
{
    if (symbol_is_mangled(site->name) || (is_new_file && has_exceptions(site->module->object)))
        return "a C++ exception or a Rust panic that leaves";
    return is_new_file && has_coroutines(site->module->object) ? "a switch to another coroutine inside"
                                                               : NULL;
}

static void warn_of_returns(struct text *warnings, const struct probe_spec *spec,
                            const struct user_sites *sites)
{
    VECTOR_FOR_EACH (site, sites) {
        const char *hazard = return_hazard(site, site == sites->items || site[-1].module != site->module);

        if (hazard) {
            warn_once(
                warnings,
                "%s %s under a return probe crashes the program; if that can happen, probe its entry, or "
                "a ret instruction with trace p:%s:%s+OFFSET, where ctx->%s is the result",
                hazard, spec->name, spec->library, spec->has_wildcards ? "FUNCTION" : spec->name,
                calling_register_name(REGISTER_RESULT));
            return;
        }
    }
}

static void warn_of_loops(struct text *warnings, const struct user_sites *sites)
{
    const struct user_site *first = NULL;
    size_t count = 0;

    VECTOR_FOR_EACH (site, sites)
        if (site->is_in_loop && !count++)
            first = site;
    if (count == 1)
        warn_once(warnings, "%s jumps back to its start, and each turn of that loop counts as a call",
                  first->name);
    else if (count)
        warn_once(warnings,
                  "%s and %zu more jump back to their starts, and each turn of such a loop counts as a call",
                  first->name, count - 1);
}

/* `nm -C` prints the same name for the deleting destructor (D0) and the plain one. */
static void warn_of_deleting_destructor(struct text *warnings, const struct probe_spec *spec,
                                        const struct user_sites *sites)
{
    VECTOR_FOR_EACH (site, sites)
        if (sites->count > 1 && strchr(spec->name, '~') && strstr(site->name, "D0Ev"))
            warn_once(
                warnings,
                "%s has several variants, and the one for delete, %s, may call another, which gives two "
                "events; a mangled name picks one",
                spec->name, site->name);
}

void user_warnings_add(struct text *warnings, const struct probe_spec *spec, const struct user_sites *sites,
                       struct absence absence)
{
    if (absence.pid || absence.static_program)
        warn_of_absence(warnings, spec, &sites->items[0], absence);
    if (spec->kind == PROBE_RETURN && !spec->is_timed && !sites->items[0].is_go)
        warn_of_returns(warnings, spec, sites);
    warn_of_loops(warnings, sites);
    if (!spec->has_wildcards)
        warn_of_deleting_destructor(warnings, spec, sites);
}

static bool is_on_function(const struct attachment *site)
{
    return site->kind == ATTACH_UPROBE && !site->user.provider && !site->probe->spec.offset;
}

static bool is_quick(struct locator *locator, const struct module *module)
{
    const struct object *file;
    off_t size = 0;

    for (size_t i = 0; (file = locator_local_file(locator, module, i)); i++)
        size += file->status.st_size;
    return size <= QUICK_FILE_SIZE;
}

/* `functions` has an element for each site from `first` on. A probe gets one line, however many it has. */
static void describe_inlining(const struct attachment *first, const struct inlined_copies *functions,
                              size_t count, enum inlining_evidence evidence, struct text *warnings)
{
    for (size_t i = 0; i < count;) {
        const struct probe *probe = first[i].probe;
        const struct inlined_copies *most = &functions[i];
        bool has_part = false;
        size_t total = 0;

        for (; i < count && first[i].probe == probe; i++) {
            total += functions[i].count;
            has_part |= first[i].user.has_part;
            most = functions[i].count > most->count ? &functions[i] : most;
        }
        if (total)
            warn_once(
                warnings,
                "%s has %s%zu inlined %s, as in %s, whose calls are missed; probe such a caller, or build "
                "without inlining",
                probe->spec.title, evidence == INLINING_COMPLETE ? "" : "at least ", total,
                total == 1 ? "copy" : "copies", most->caller);
        else if (has_part && evidence != INLINING_COMPLETE)
            warn_once(warnings,
                      "the compiler has split %s so as to inline its start, and calls from such callers are "
                      "missed; those that get past the start reach its .part symbol",
                      probe->spec.title);
        else if (evidence == INLINING_PARTIAL)
            warn_once(warnings, "%s has too much DWARF to tell whether %s is also inlined",
                      first->user.module->path, probe->spec.title);
    }
}

static struct error *warn_of_inlining(struct locator *locator, const struct attachment *first, size_t count,
                                      struct text *warnings)
{
    AUTO_FREE struct inlined_copies *functions = calloc(count, sizeof(*functions));
    enum inlining_evidence evidence;

    TRY_ALLOC(functions);
    for (size_t i = 0; i < count; i++)
        functions[i] =
            (struct inlined_copies){.name = first[i].name, .elf_address = first[i].user.function_start};
    TRY(inlined_copies_count(locator, first->user.module, functions, count, &evidence));
    describe_inlining(first, functions, count, evidence, warnings);
    return NULL;
}

/* Names one merged function for each probe. */
static struct error *warn_of_merging(struct locator *locator, const struct attachment *first, size_t count,
                                     struct text *warnings)
{
    AUTO(module_symbols) struct module_symbols *symbols = module_symbols_new(locator, first->user.module);
    const struct probe *warned = NULL;

    TRY_ALLOC(symbols);
    for (const struct attachment *site = first; site < first + count; site++) {
        SCOPED(text) struct text name = {0};
        struct function function;
        const struct merge *merge =
            site->probe != warned &&
                    module_symbols_function(symbols, site->user.function_start, false, &function)
                ? module_symbols_merge(symbols, &function)
                : NULL;

        if (!merge)
            continue;
        merge_append_name(merge, true, &name);
        warn_once(warnings, "%s %s its code, as %s, and the probe cannot tell their calls apart",
                  site->probe->spec.title, merge->is_certain ? "shares" : "may share", text_string(&name));
        warned = site->probe;
    }
    return NULL;
}

/* Sites of one file that follow each other share a pass over it. */
struct error *optimizations_warn(struct locator *locator, const struct attachments *sites, bool after_run,
                                 struct text *warnings)
{
    for (size_t i = 0, count; i < sites->count; i += MAX(count, 1)) {
        const struct attachment *first = &sites->items[i];

        for (count = 0; i + count < sites->count && is_on_function(&first[count]) &&
                        first[count].user.module == first->user.module;)
            count++;
        if (count && is_quick(locator, first->user.module) != after_run) {
            TRY(warn_of_inlining(locator, first, count, warnings));
            TRY(warn_of_merging(locator, first, count, warnings));
        }
    }
    return NULL;
}
