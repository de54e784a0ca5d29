#include "unwind/rule_book.h"

#include "base/map.h"
#include "elf/return_sites.h"
#include "runtimes/python/greenlet.h"
#include "unwind/cfi.h"
#include "unwind/code_walk.h"
#include "unwind/conventions.h"

/* One module's part of the book. */
struct chapter {
    struct object *program; /* NULL if we have no code for this architecture */
    struct cfi eh_frame;
    VECTOR(struct cfi) debug_frames; /* of the first so many of its files */
    struct go_table *go;             /* NULL if it has no Go code */
    struct python_evaluator python;
    bool has_looked_for_python;
    struct map sites;
    struct arena arena;
};

struct rule_book {
    struct locator *locator;
    struct decoder *decoder; /* made on first use */
    struct map chapters;     /* by module */
};

struct error *rule_book_new(struct locator *locator, struct rule_book **result)
{
    TRY_ALLOC(*result = calloc(1, sizeof(**result)));
    (*result)->locator = locator;
    return NULL;
}

static void chapter_free(struct chapter *chapter)
{
    if (!chapter)
        return;
    cfi_deinit(&chapter->eh_frame);
    VECTOR_FOR_EACH (cfi, &chapter->debug_frames)
        cfi_deinit(cfi);
    free(chapter->debug_frames.items);
    go_table_free(chapter->go);
    map_deinit(&chapter->sites);
    arena_deinit(&chapter->arena);
    free(chapter);
}

void rule_book_free(struct rule_book *book)
{
    if (!book)
        return;
    MAP_FOR_EACH (slot, &book->chapters)
        chapter_free(slot->value);
    map_deinit(&book->chapters);
    decoder_free(book->decoder);
    free(book);
}

void rule_book_forget(struct rule_book *book, const struct module *module)
{
    chapter_free(map_remove(&book->chapters, (uintptr_t)module));
}

static struct chapter *chapter_for(struct rule_book *book, const struct module *module)
{
    struct chapter *chapter = map_get(&book->chapters, (uintptr_t)module);
    if (chapter)
        return chapter;

    chapter = calloc(1, sizeof(*chapter));
    if (!chapter || !map_put(&book->chapters, (uintptr_t)module, chapter)) {
        free(chapter);
        return NULL;
    }

    struct object *program = locator_program(book->locator, module);
    if (program && program->header.e_machine == ARCH_ELF_MACHINE) {
        chapter->program = program;
        chapter->go = go_table_new(program);
        chapter->eh_frame = cfi_from_eh_frame(program);
    }
    return chapter;
}

/*
 * With a link register, a function cannot have saved its return address above its own frame. glibc's lazy
 * binder says so, because its unwind data leaves out what the PLT has pushed.
 */
static bool understates_frame(const struct rule *rule)
{
    const struct formula *pc =
        ARCH_HAS_LINK_REGISTER && rule && !rule->is_signal ? rule_restore(rule, REGISTER_PC) : NULL;

    return pc && pc->base == BASE_CFA && pc->load && pc->offset >= 0;
}

static const struct rule *recorded_rule(struct rule_book *book, struct chapter *chapter,
                                        const struct module *module, uint64_t elf_address)
{
    const struct rule *rule = cfi_rule(&chapter->eh_frame, elf_address, &chapter->arena);
    struct object *file;

    for (size_t i = 0; !rule && (file = locator_local_file(book->locator, module, i)); i++) {
        if (i == chapter->debug_frames.count &&
            !VECTOR_PUSH(&chapter->debug_frames, cfi_from_debug_frame(file)))
            return NULL;
        rule = cfi_rule(&chapter->debug_frames.items[i], elf_address, &chapter->arena);
    }
    return rule;
}

static bool calls_function_with_frame(struct chapter *chapter, uint64_t return_address)
{
    enum {
        LONGEST_PROLOGUE = 16
    };
    SCOPED(arena) struct arena scratch = {0};
    uint64_t callee;

    if (!direct_call_target(chapter->program, return_address, &callee))
        return false;

    const struct rule *rule = cfi_rule(&chapter->eh_frame, callee + LONGEST_PROLOGUE, &scratch);
    return rule && keeps_frame_pointer(rule);
}

/* makecontext() starts a coroutine's stack with the address of a function, for the coroutine to return to. */
static bool is_function_entry(struct chapter *chapter, uint64_t elf_address)
{
    const struct rule *rule = cfi_rule(&chapter->eh_frame, elf_address, &chapter->arena);

    return rule && rule->cfa.base == bare_function_rule.cfa.base &&
           rule->cfa.offset == bare_function_rule.cfa.offset;
}

static const struct rule *inferred_rule(struct rule_book *book, struct chapter *chapter, uint64_t pc,
                                        bool after_call)
{
    if (!book->decoder)
        error_free(decoder_new(&book->decoder));
    return book->decoder ? code_walk_rule(book->decoder, chapter->program, pc, after_call, &chapter->arena)
                         : NULL;
}

static struct site study(struct rule_book *book, struct chapter *chapter, const struct frame *frame)
{
    const struct object *program = chapter->program;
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
    /* Go's table takes the stub that its signal handlers return to for an ordinary function. */
    if (chapter->go && is_signal_return(program, pc))
        site.rule = &signal_return_rule;
    if (!site.rule)
        site.rule = go_rule(chapter->go, inside, &chapter->arena, &site.go_role);
    if (!site.rule)
        site.rule = recorded_rule(book, chapter, frame->module, inside);
    if (understates_frame(site.rule))
        site.rule = NULL;
    if (!site.rule && is_signal_return(program, pc))
        site.rule = &signal_return_rule;
    if (frame->after_call) {
        static const struct rule root_rule = {.is_root = true};
        const bool is_signal = site.rule && site.rule->is_signal;

        site.is_return_address = is_signal || object_follows_call(program, pc);
        /* Only a function that never returns can be a root. Any other's address is a stray pointer. */
        if (!site.is_return_address && is_function_entry(chapter, pc) &&
            !inferred_rule(book, chapter, pc, false))
            site.rule = &root_rule;
        site.is_planted = is_signal || site.rule == &root_rule;
        if (starts_greenlet(frame->module->name, program, pc))
            site.rule = &root_rule;
    }
    if (!site.rule) {
        site.rule = inferred_rule(book, chapter, pc, frame->after_call);
        site.is_inferred = true;
    }
    site.callee_has_frame = site.is_return_address && calls_function_with_frame(chapter, pc);
    return site;
}

const struct site *rule_book_site(struct rule_book *book, const struct frame *frame)
{
    static const struct site nothing_known;
    struct chapter *chapter = frame->kind == FRAME_FILE ? chapter_for(book, frame->module) : NULL;
    if (!chapter)
        return &nothing_known;

    const uint64_t key = frame->offset << 1 | frame->after_call;
    struct site *site = map_get(&chapter->sites, key);
    if (site)
        return site;

    site = arena_alloc(&chapter->arena, sizeof(*site));
    if (!site || !map_put(&chapter->sites, key, site))
        return &nothing_known;
    *site = study(book, chapter, frame);
    return site;
}

const struct python_evaluator *rule_book_python(struct rule_book *book, const struct module *module)
{
    struct chapter *chapter = module ? chapter_for(book, module) : NULL;

    if (!chapter || !chapter->program)
        return NULL;
    if (!chapter->has_looked_for_python)
        chapter->python = python_find_evaluator(chapter->program);
    chapter->has_looked_for_python = true;
    return chapter->python.parts[0].end ? &chapter->python : NULL;
}
