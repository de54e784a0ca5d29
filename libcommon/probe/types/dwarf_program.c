#include "probe/types/dwarf_program.h"

#include "dwarf/file.h"
#include "dwarf/functions.h"

static struct dwarf_view new_view(struct dwarf_program *program)
{
    return (struct dwarf_view){
        .source = {.find_type = dwarf_find_type,
                   .find_constant = dwarf_find_constant,
                   .find_member = dwarf_find_member},
        .program = program,
    };
}

struct dwarf_program *dwarf_program_new(struct locator *locator, const struct module *module)
{
    const struct object *object;

    for (size_t i = 0; (object = locator_file(locator, module, i)); i++) {
        AUTO(dwarf_program) struct dwarf_program *program = calloc(1, sizeof(*program));

        if (program && dwarf_file_init_for_values(&program->file, locator, module, object) &&
            dwarf_index_units(&program->file, &program->units) && program->units.count) {
            program->whole = new_view(program);
            return TAKE(program);
        }
    }
    return NULL;
}

static void view_deinit(struct dwarf_view *view)
{
    dwarf_catalog_deinit(&view->catalog);
    free(view->functions.items);
}

void dwarf_program_free(struct dwarf_program *program)
{
    if (!program)
        return;
    MAP_FOR_EACH (slot, &program->views)
        view_deinit(slot->value);
    view_deinit(&program->whole);
    map_deinit(&program->views);
    map_deinit(&program->types);
    free(program->records.items);
    free(program->units.items);
    arena_deinit(&program->arena);
    dwarf_file_deinit(&program->file);
    free(program);
}

struct dwarf_view *dwarf_program_view(struct dwarf_program *program, uint64_t elf_address)
{
    const struct code_span *span = spans_find(&program->units, elf_address, SPAN_FIRST);
    if (!span)
        return &program->whole;

    struct dwarf_view *view = map_get(&program->views, span->owner);
    if (view)
        return view;

    struct dwarf_view fresh = new_view(program);
    if (!dwarf_offdie(program->file.own.dwarf, span->owner, &fresh.unit) ||
        !(view = arena_copy(&program->arena, &fresh, sizeof(fresh))) ||
        !map_put(&program->views, span->owner, view))
        return &program->whole;
    if (!dwarf_index_functions(&program->file, &view->unit, &view->functions))
        view->functions.count = 0;
    return view;
}

bool dwarf_view_function(const struct dwarf_view *view, uint64_t elf_address, Dwarf_Die *function)
{
    const struct code_span *span = spans_find(&view->functions, elf_address, SPAN_LAST);

    return span && dwarf_offdie(view->program->file.own.dwarf, span->owner, function);
}
