#include "unwind/rule_book.h"

#include "base/map.h"
#include "unwind/cfi.h"
#include "unwind/code_walk.h"
#include "unwind/conventions.h"

/* One module's part of the book. */
struct chapter {
    struct object *program; /* NULL if we have no code for this architecture */
    Dwarf_CFI *eh_frame;
    struct map sites;
};

struct rule_book {
    struct locator *locator;
    struct decoder *decoder; /* made on first use */
    struct map chapters;     /* by module */
    struct arena arena;
};

struct error *rule_book_new(struct locator *locator, struct rule_book **result)
{
    TRY_ALLOC(*result = calloc(1, sizeof(**result)));
    (*result)->locator = locator;
    return NULL;
}

void rule_book_free(struct rule_book *book)
{
    if (!book)
        return;
    MAP_FOR_EACH (slot, &book->chapters) {
        struct chapter *chapter = slot->value;

        if (chapter->eh_frame)
            dwarf_cfi_end(chapter->eh_frame);
        map_deinit(&chapter->sites);
    }
    map_deinit(&book->chapters);
    arena_deinit(&book->arena);
    decoder_free(book->decoder);
    free(book);
}

static struct chapter *chapter_for(struct rule_book *book, const struct module *module)
{
    struct chapter *chapter = map_get(&book->chapters, (uintptr_t)module);
    if (chapter)
        return chapter;

    chapter = arena_alloc(&book->arena, sizeof(*chapter));
    if (!chapter || !map_put(&book->chapters, (uintptr_t)module, chapter))
        return NULL;

    struct object *program = locator_program(book->locator, module);
    if (program && program->header.e_machine == ARCH_ELF_MACHINE) {
        chapter->program = program;
        chapter->eh_frame = dwarf_getcfi_elf(program->elf);
        if (chapter->eh_frame && !object_is_intact(program))
            dwarf_cfi_end(TAKE(chapter->eh_frame));
    }
    return chapter;
}

/* Opening DWARF is costly, so first make sure that the section is there. */
static Dwarf_CFI *debug_frame_of(struct object *object)
{
    const bool present = object && (object_section_named(object, ".debug_frame", NULL) ||
                                    object_section_named(object, ".zdebug_frame", NULL));
    Dwarf *dwarf = present ? object_dwarf(object) : NULL;

    return dwarf ? dwarf_getcfi(dwarf) : NULL;
}

static const struct rule *recorded_rule(struct rule_book *book, struct chapter *chapter,
                                        const struct module *module, uint64_t elf_address)
{
    const struct rule *rule = cfi_rule(chapter->eh_frame, elf_address, &book->arena);
    struct object *file;

    for (size_t i = 0; !rule && (file = locator_local_file(book->locator, module, i)); i++)
        rule = cfi_rule(debug_frame_of(file), elf_address, &book->arena);
    return rule;
}

static struct site study(struct rule_book *book, struct chapter *chapter, const struct frame *frame)
{
    const struct object *program = chapter->program;
    uint64_t inside; /* the instruction being executed */

    if (!program || !object_elf_address(program, frame_lookup_offset(frame), &inside) ||
        !object_is_intact(program))
        return (struct site){0};

    const uint64_t pc = inside + frame->after_call;
    struct site site = {.has_code = true, .rule = recorded_rule(book, chapter, frame->module, inside)};

    if (!site.rule && is_signal_return(program, pc))
        site.rule = &signal_return_rule;
    if (!site.rule) {
        if (!book->decoder)
            error_free(decoder_new(&book->decoder));
        site.rule = book->decoder
                        ? code_walk_rule(book->decoder, program, pc, frame->after_call, &book->arena)
                        : NULL;
        site.is_inferred = true;
    }
    site.is_return_address =
        frame->after_call && ((site.rule && site.rule->is_signal) || follows_call(program, pc));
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

    site = arena_alloc(&book->arena, sizeof(*site));
    if (!site || !map_put(&chapter->sites, key, site))
        return &nothing_known;
    *site = study(book, chapter, frame);
    return site;
}
