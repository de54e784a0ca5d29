#include "probe/user_warnings.h"

#include <inttypes.h>

#include "object/elf_symbols.h"
#include "probe/calling.h"

static void add_once(struct text *warnings, const struct text *raw)
{
    SCOPED(text) struct text line = {0};

    text_append_escaped(&line, text_string(raw));
    text_append(&line, "\n");
    if (!strstr(text_string(warnings), text_string(&line)))
        text_append(warnings, text_string(&line));
}

static void warn_of_absence(struct text *warnings, const struct probe_spec *spec,
                            const struct user_site *site, struct absence absence)
{
    SCOPED(text) struct text line = {0};

    if (absence.static_program)
        text_printf(&line, "%s is linked statically, so it does not use %s; for its own copy, use %c:%s:%s",
                    absence.static_program, site->module->path,
                    site->provider               ? 'u'
                    : spec->kind == PROBE_RETURN ? 'r'
                                                 : 'p',
                    absence.static_program, spec->name);
    else
        text_printf(&line,
                    "process %" PRIu32 " has not loaded %s, and gives no events there until it does; "
                    "/proc/%" PRIu32 "/maps lists the files to name",
                    absence.pid, site->module->path, absence.pid);
    add_once(warnings, &line);
}

static bool has_exceptions(const struct object *object)
{
    static const char *const signs[] = {"__gxx_personality_v0", "__cxa_throw", "_Unwind_RaiseException",
                                        "rust_eh_personality"};
    struct elf_symbol symbol;

    for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
        if (elf_imports(object, signs[i]))
            return true;
    /* A static C program has the unwinder too, for cancelled threads, but neither language's part of it. */
    return elf_symbol_named(object, "__gxx_personality_v0", true, &symbol) ||
           elf_symbol_named(object, "rust_eh_personality", true, &symbol);
}

static bool is_mangled(const char *name)
{
    return !strncmp(name, "_Z", 2) || !strncmp(name, "_R", 2);
}

/* The unwinder finds the kernel's address where the caller's was, and takes that for the end of the stack. */
static void warn_of_exceptions(struct text *warnings, const struct probe_spec *spec,
                               const struct user_sites *sites)
{
    SCOPED(text) struct text line = {0};

    VECTOR_FOR_EACH (site, sites) {
        const bool is_new_file = site == sites->items || site[-1].module != site->module;

        if (is_mangled(site->name) || (is_new_file && has_exceptions(site->module->object))) {
            text_printf(&line,
                        "a C++ exception or a Rust panic that leaves %s under a return probe aborts the "
                        "program; if one can, probe its entry, or a ret instruction with p:%s:%s+OFFSET, "
                        "where ctx->%s is the result",
                        spec->name, spec->library, spec->name, calling_register_name(REGISTER_RESULT));
            add_once(warnings, &line);
            return;
        }
    }
}

void user_warnings_add(struct text *warnings, const struct probe_spec *spec, const struct user_sites *sites,
                       struct absence absence)
{
    if (absence.pid || absence.static_program)
        warn_of_absence(warnings, spec, &sites->items[0], absence);
    if (spec->kind == PROBE_RETURN)
        warn_of_exceptions(warnings, spec, sites);
}
