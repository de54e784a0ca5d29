#include "probe/sites/optimizations.h"

#include "probe/sites/inlined_copies.h"
#include "probe/sites/user_warnings.h"
#include "symbols/module_symbols.h"

enum {
    QUICK_FILE_SIZE = 256 << 10, /* a few milliseconds' work */
};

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
                probe->spec.title, evidence == INLINING_PARTIAL ? "at least " : "", total,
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
