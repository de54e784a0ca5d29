#include "unwind/unwind_cache.h"

#include "base/hash.h"
#include "base/map.h"
#include "elf/return_sites.h"
#include "unwind/cfi.h"
#include "unwind/code_walk.h"
#include "unwind/conventions.h"

/* One module's part of the cache. */
struct module_rules {
    struct object *program; /* NULL if we have no code for this architecture */
    struct cfi eh_frame;
    VECTOR(struct cfi) debug_frames; /* one for each of the module's files read so far */
    void *runtime_files[RUNTIME_COUNT];
    struct jit_file jit_file; /* read on first use */
    bool has_jit_file;
    struct map sites;
    struct arena arena;
};

enum {
    RECENT_SITES = 2048,
};

struct recent_site {
    const struct module *module;
    uint64_t key;
    const struct site *site; /* NULL in an unused one */
};

struct unwind_cache {
    struct locator *locator;
    unwinder_lookup *runtimes;
    struct decoder *decoder;                 /* made on first use */
    struct map modules;                      /* by module */
    struct recent_site recent[RECENT_SITES]; /* by hash; spares most frames both look-ups */
};

struct error *unwind_cache_new(struct locator *locator, unwinder_lookup *runtimes,
                               struct unwind_cache **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct unwind_cache){.locator = locator, .runtimes = runtimes};
    return NULL;
}

static void module_rules_free(const struct unwind_cache *cache, struct module_rules *rules)
{
    if (!rules)
        return;
    cfi_deinit(&rules->eh_frame);
    VECTOR_FOR_EACH (cfi, &rules->debug_frames)
        cfi_deinit(cfi);
    free(rules->debug_frames.items);
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        if (rules->runtime_files[id])
            cache->runtimes(id)->close(rules->runtime_files[id]);
    map_deinit(&rules->sites);
    arena_deinit(&rules->arena);
    free(rules);
}

void unwind_cache_free(struct unwind_cache *cache)
{
    if (!cache)
        return;
    MAP_FOR_EACH (slot, &cache->modules)
        module_rules_free(cache, slot->value);
    map_deinit(&cache->modules);
    decoder_free(cache->decoder);
    free(cache);
}

static struct recent_site *recent_site(struct unwind_cache *cache, const struct module *module, uint64_t key)
{
    return &cache->recent[hash_word((uintptr_t)module + key) % RECENT_SITES];
}

void unwind_cache_forget(struct unwind_cache *cache, const struct module *module)
{
    struct module_rules *rules = map_remove(&cache->modules, (uintptr_t)module);

    if (!rules)
        return;
    MAP_FOR_EACH (slot, &rules->sites)
        *recent_site(cache, module, slot->key) = (struct recent_site){0};
    module_rules_free(cache, rules);
}

static struct module_rules *module_rules_for(struct unwind_cache *cache, const struct module *module)
{
    struct module_rules *rules = map_get(&cache->modules, (uintptr_t)module);
    if (rules)
        return rules;

    rules = calloc(1, sizeof(*rules));
    if (!rules || !map_put(&cache->modules, (uintptr_t)module, rules)) {
        free(rules);
        return NULL;
    }

    struct object *program = locator_program(cache->locator, module);
    if (program && program->header.e_machine == ARCH_ELF_MACHINE) {
        rules->program = program;
        for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
            rules->runtime_files[id] = cache->runtimes(id) ? cache->runtimes(id)->open(program) : NULL;
        rules->eh_frame = cfi_from_eh_frame(program);
    }
    return rules;
}

/*
 * With a link register, a function cannot have saved its return address above its own frame. The CFI of
 * glibc's _dl_runtime_resolve claims that, because it leaves out what the PLT has pushed.
 */
static bool understates_frame(const struct rule *rule)
{
    const struct formula *pc =
        ARCH_HAS_LINK_REGISTER && rule && !rule->is_signal ? rule_restore(rule, REGISTER_PC) : NULL;

    return pc && pc->base == BASE_CFA && pc->load && pc->offset >= 0;
}

static const struct rule *dwarf_rule(struct unwind_cache *cache, struct module_rules *rules,
                                     const struct module *module, uint64_t elf_address)
{
    const struct rule *rule = cfi_rule(&rules->eh_frame, elf_address, &rules->arena);
    struct object *file;

    for (size_t i = 0; !rule && (file = locator_local_file(cache->locator, module, i)); i++) {
        if (i == rules->debug_frames.count && !VECTOR_PUSH(&rules->debug_frames, cfi_from_debug_frame(file)))
            return NULL;
        rule = cfi_rule(&rules->debug_frames.items[i], elf_address, &rules->arena);
    }
    return rule;
}

static bool calls_function_with_frame(struct module_rules *rules, uint64_t return_address)
{
    enum {
        LONGEST_PROLOGUE = 16
    };
    SCOPED(arena) struct arena scratch = {0};
    uint64_t callee;

    if (!direct_call_target(rules->program, return_address, &callee))
        return false;

    const struct rule *rule = cfi_rule(&rules->eh_frame, callee + LONGEST_PROLOGUE, &scratch);
    return rule && keeps_frame_pointer(rule);
}

/* makecontext() starts a coroutine's stack with the address of a function, for the coroutine to return to. */
static bool is_function_entry(struct module_rules *rules, uint64_t elf_address)
{
    const struct rule *rule = cfi_rule(&rules->eh_frame, elf_address, &rules->arena);

    return rule && rule->cfa.base == frameless_rule.cfa.base && rule->cfa.offset == frameless_rule.cfa.offset;
}

static const struct rule *inferred_rule(struct unwind_cache *cache, struct module_rules *rules, uint64_t pc,
                                        bool after_call)
{
    if (!cache->decoder)
        error_free(decoder_new(&cache->decoder));
    return cache->decoder ? code_walk_rule(cache->decoder, rules->program, pc, after_call, &rules->arena)
                          : NULL;
}

static struct site inspect(struct unwind_cache *cache, struct module_rules *rules, const struct frame *frame)
{
    const struct object *program = rules->program;
    uint64_t inside; /* the instruction being executed */

    if (!program || !object_is_intact(program))
        return (struct site){0};
    if (!module_biased_address(frame->module, program, frame_lookup_offset(frame), &inside) &&
        !object_elf_address(program, frame_lookup_offset(frame), &inside))
        return (struct site){.has_code = ARCH_MAPS_DATA_AS_CODE};

    const uint64_t pc = inside + frame->after_call;
    struct site site = {.has_code = true};

#if ARCH_HAS_LINK_REGISTER
    if (!frame->after_call) {
        site.rule = corrected_rule(program, pc);
        site.may_start_thread = may_start_thread(program, pc);
    }
#endif
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        if (rules->runtime_files[id] && cache->runtimes(id)->find_rule)
            cache->runtimes(id)->find_rule(
                rules->runtime_files[id], &(struct code_place){frame, program, inside}, &rules->arena, &site);
    if (!site.rule)
        site.rule = dwarf_rule(cache, rules, frame->module, inside);
    if (understates_frame(site.rule))
        site.rule = NULL;
    if (!site.rule && is_signal_return(program, pc))
        site.rule = &signal_return_rule;
    if (frame->after_call) {
        static const struct rule root_rule = {.is_root = true};
        const bool is_signal = site.rule && site.rule->is_signal;

        site.is_return_address = is_signal || object_follows_call(program, pc);
        /* Only a function that never returns can be a root. Any other's address is a stray pointer. */
        if (!site.is_return_address && is_function_entry(rules, pc) &&
            (ends_coroutine(program, pc) || !inferred_rule(cache, rules, pc, false)))
            site.rule = &root_rule;
        site.is_synthetic = is_signal || site.rule == &root_rule;
    }
    if (!site.rule) {
        site.rule = inferred_rule(cache, rules, pc, frame->after_call);
        site.is_inferred = true;
    }
    site.callee_has_frame = site.is_return_address && calls_function_with_frame(rules, pc);
    return site;
}

/* Returns NULL if memory ran out. */
static const struct site *find_site(struct unwind_cache *cache, const struct frame *frame, uint64_t key)
{
    struct module_rules *rules = module_rules_for(cache, frame->module);
    if (!rules)
        return NULL;

    struct site *site = map_get(&rules->sites, key);
    if (site)
        return site;

    site = arena_alloc(&rules->arena, sizeof(*site));
    if (!site || !map_put(&rules->sites, key, site))
        return NULL;
    *site = inspect(cache, rules, frame);
    return site;
}

const struct site *unwind_cache_site(struct unwind_cache *cache, const struct frame *frame)
{
    static const struct site nothing_known;

    if (frame->kind != FRAME_FILE)
        return &nothing_known;

    const uint64_t key = frame->offset << 1 | frame->after_call;
    struct recent_site *recent = recent_site(cache, frame->module, key);
    if (!recent->site || recent->module != frame->module || recent->key != key)
        *recent = (struct recent_site){frame->module, key, find_site(cache, frame, key)};
    return recent->site ?: &nothing_known;
}

const struct jit_file *unwind_cache_jit_file(struct unwind_cache *cache, const struct frame *frame)
{
    static const struct jit_file none;
    struct module_rules *rules =
        frame->kind == FRAME_FILE && frame->module ? module_rules_for(cache, frame->module) : NULL;

    if (!rules || !rules->program)
        return &none;
    if (!rules->has_jit_file)
        rules->jit_file = jit_file_read(rules->program);
    rules->has_jit_file = true;
    return &rules->jit_file;
}

const struct runtime_unwinder *unwind_cache_runtime(const struct unwind_cache *cache, enum runtime_id id)
{
    return cache->runtimes(id);
}

void *unwind_cache_runtime_file(struct unwind_cache *cache, enum runtime_id id, const struct module *module)
{
    const struct module_rules *rules = module ? module_rules_for(cache, module) : NULL;

    return rules ? rules->runtime_files[id] : NULL;
}
