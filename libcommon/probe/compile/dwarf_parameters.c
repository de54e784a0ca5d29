/*
 * A user function's parameters by name.
 *
 * Unoptimized code is described as it is after the prologue, when the parameters have been stored in the
 * frame. At the entry the calling convention says where they still are. It is believed only where DWARF
 * gives no sign that the compiler has departed from it, as it may for a function that no one else can call.
 */
#include "probe/compile/dwarf_location.h"
#include "probe/compile/site_scopes.h"
#include "probe/types/dwarf_program.h"

enum {
    MAX_PARAMETERS = 256
};

struct parameter {
    Dwarf_Die die;
    const struct type *type;
    struct location location;
    struct place conventional;
};

NAMED_VECTOR(parameters, struct parameter);

static bool list_parameters(Dwarf_Die *parent, bool is_pack, struct parameters *parameters)
{
    ENTRY_FOR_EACH_CHILD (child, parent) {
        const int tag = dwarf_tag(&child);

        if (parameters->count == MAX_PARAMETERS)
            break;
        if (tag == DW_TAG_GNU_formal_parameter_pack && !is_pack && !list_parameters(&child, true, parameters))
            return false;
        /* Go lists its results as parameters that vary. */
        if (tag == DW_TAG_formal_parameter && !entry_flag(&child, DW_AT_variable_parameter) &&
            !VECTOR_PUSH(parameters, (struct parameter){.die = child}))
            return false;
    }
    return true;
}

static const struct parameter *instance_of(const struct parameters *own, Dwarf_Die declared)
{
    VECTOR_FOR_EACH (parameter, own)
        if (entry_origin(parameter->die).addr == entry_origin(declared).addr)
            return parameter;
    return NULL;
}

/*
 * An instance of a function may reorder its parameters or leave some out, so its origin gives the list. Only
 * those that C++ adds for some variants of a constructor or destructor are truly absent.
 */
static bool list_as_declared(Dwarf_Die function, struct parameters *parameters)
{
    AUTO_VECTOR struct parameters own = {0};
    AUTO_VECTOR struct parameters declared = {0};
    Dwarf_Die origin = entry_origin(function);

    if (!list_parameters(&function, false, &own) || !list_parameters(&origin, false, &declared))
        return false;
    VECTOR_FOR_EACH (parameter, &declared) {
        const struct parameter *instance = instance_of(&own, parameter->die);
        const bool is_absent =
            !instance && parameter > declared.items && entry_flag(&parameter->die, DW_AT_artificial);

        if (!is_absent && !VECTOR_PUSH(parameters, instance ? *instance : *parameter))
            return false;
    }
    return true;
}

static bool is_argument_register(const struct place *place)
{
    for (size_t i = 0; i < ARCH_ARGUMENT_REGISTERS; i++) {
        const struct place argument = calling_argument(i);

        if (place_equals(place, &argument))
            return true;
    }
    return false;
}

/* Whether a location that is given for the entry means a slot or a register that the prologue will fill. */
static bool needs_prologue(const struct location *location)
{
    const struct place *place = &location->place, frame = calling_frame_address();

    if (location->needs_frame)
        return true;
    if (place->kind == PLACE_MEMORY && place->terms[0].input == frame.terms[0].input)
        return place->constant < frame.constant;
    if (location->form != LOCATION_SINGLE)
        return false;
    if (place->kind == PLACE_NOWHERE)
        return true;

    const struct place base = place_of_input(place->terms[0].input);
    return place->terms[0].scale && base.terms[0].input != INPUT_REGISTER + REGISTER_PC &&
           !is_argument_register(&base);
}

/* Fills in the conventional places. False if they cannot be relied on. */
static bool apply_convention(struct dwarf_program *program, const struct user_site *site, Dwarf_Die *function,
                             struct parameters *parameters)
{

    /* A dot marks a clone, such as serve.isra.0. */
    if (entry_language(function) == LANGUAGE_OTHER || strchr(site->name, '.') ||
        entry_number_or(function, DW_AT_calling_convention, DW_CC_normal) != DW_CC_normal)
        return false;

    const struct abi_class result = dwarf_classify(program, function);
    struct call call = call_begin(&result, SPACE_USER);
    bool holds = true;

    VECTOR_FOR_EACH (parameter, parameters) {
        const struct abi_class abi = dwarf_classify(program, &parameter->die);
        const struct location *location = &parameter->location;

        parameter->conventional = call_next(&call, &abi);
        /* gcc makes up a place for an empty class. */
        if (abi.size == 1 && !abi.integer_words)
            continue;
        if (location->form == LOCATION_ABSENT)
            holds &= entry_flag(function, DW_AT_external) || parameter->conventional.kind == PLACE_NOWHERE;
        else if (location->place.kind != PLACE_NOWHERE && !needs_prologue(location) && !call.is_unknown)
            holds &= place_equals(&location->place, &parameter->conventional);
    }
    return holds;
}

static struct place place_at_entry(const struct parameter *parameter, const struct user_site *site,
                                   bool convention_holds)
{
    const struct location *location = &parameter->location;
    /* Go has the caller set aside the slots that registers are later stored in. */
    const bool may_be_spill_slot =
        site->go_uses_registers && location->form == LOCATION_SINGLE && location->place.kind == PLACE_MEMORY;

    if (!needs_prologue(location) && !may_be_spill_slot)
        return location->place;
    if (convention_holds)
        return parameter->conventional;
    if (location->place.kind == PLACE_NOWHERE)
        return location->place;
    return place_nowhere(
        "DWARF places it only after the function's prologue; use argN, or probe at an offset");
}

static bool is_register(const struct place *place)
{
    return place->kind == PLACE_VALUE && place->terms[0].scale &&
           place->terms[0].input != INPUT_REGISTER + REGISTER_PC;
}

static struct place place_inside(const struct location *location, const struct pc_info *pc)
{
    const struct place *place = &location->place;
    const bool is_single = location->form == LOCATION_SINGLE;

    if (location->needs_frame || (is_single && pc->is_in_prologue && place->kind == PLACE_MEMORY))
        return place_nowhere("DWARF does not place it while the function's frame is being made or undone; "
                             "probe the entry, or an offset in the body");
    /* Optimized code says this of a register that it never writes. Unoptimized code says it and reuses it. */
    if (is_single && is_register(place) && (pc->has_frame_pointer || !is_argument_register(place)))
        return place_nowhere("DWARF does not say how long its register holds it; probe the function's entry");
    return *place;
}

/* `function` is the one that holds `site`. */
static struct error *dwarf_bind_parameters(struct scope *scope, struct dwarf_program *program,
                                           const struct user_site *site, Dwarf_Die function)
{
    const struct pc_info pc = pc_info_at(site->module->object, &program->file, function, site->elf_address);
    AUTO_VECTOR struct parameters parameters = {0};

    TRY_ALLOC(list_as_declared(function, &parameters));
    VECTOR_FOR_EACH (parameter, &parameters) {
        TRY_ALLOC(parameter->type = dwarf_type_of(program, &parameter->die));
        parameter->location = dwarf_locate(&pc, &parameter->die, parameter->type->size);
    }

    const bool convention_holds = pc.is_entry && apply_convention(program, site, &function, &parameters);
    VECTOR_FOR_EACH (parameter, &parameters) {
        const struct binding binding = {
            .name = dwarf_file_string(&program->file, &parameter->die, DW_AT_name),
            .type = parameter->type,
            .place = pc.is_entry ? place_at_entry(parameter, site, convention_holds)
                                 : place_inside(&parameter->location, &pc),
            .pointees = SPACE_USER,
            .at_entry = scope->is_return,
            .is_declared = true,
        };

        if (binding.name)
            TRY(scope_bind(scope, binding));
    }
    return NULL;
}

/* Remembers that a module has no DWARF, too, since the search may be long. */
struct known_module {
    struct dwarf_program *program;
};

void user_types_deinit(struct user_types *types)
{
    MAP_FOR_EACH (slot, &types->by_module)
        dwarf_program_free(((struct known_module *)slot->value)->program);
    map_deinit_with_values(&types->by_module);
}

struct error *scope_bind_from_dwarf(struct scope *scope, const struct user_site *site,
                                    struct user_types *types)
{
    struct known_module *known = map_get(&types->by_module, (uintptr_t)site->module);
    Dwarf_Die function;

    if (!known) {
        AUTO_FREE struct known_module *fresh = calloc(1, sizeof(*fresh));

        TRY_ALLOC(fresh && map_put(&types->by_module, (uintptr_t)site->module, fresh));
        known = TAKE(fresh);
        known->program = dwarf_program_new(types->locator, site->module);
    }
    if (!known->program)
        return NULL;

    struct dwarf_view *view = dwarf_program_view(known->program, site->elf_address);
    scope->own_types = &view->source;
    if (site->provider || !dwarf_view_function(view, site->elf_address, &function))
        return NULL;
    if (scope->is_return)
        scope_describe_result(scope, dwarf_type_of(known->program, &function));
    return dwarf_bind_parameters(scope, known->program, site, function);
}
