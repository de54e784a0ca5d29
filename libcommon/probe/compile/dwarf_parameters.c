/*
 * A user function's parameters by name, where their DWARF locations are a register plus a constant.
 *
 * Unoptimized code is described as it is after the prologue, when the parameters have been stored in the
 * frame. At the entry the calling convention says where they still are. It is believed only where DWARF
 * gives no sign that the compiler has departed from it, as it may for a function that no one else can call.
 */
#include "dwarf/lines.h"
#include "probe/compile/site_scopes.h"
#include "probe/types/dwarf_program.h"
#include "unwind/cfi.h"

/* The state of a function's frame at one instruction. */
struct pc_info {
    Dwarf_Die function;
    uint64_t elf_address;
    bool is_entry;
    bool is_in_prologue, is_in_epilogue;
    bool has_frame_pointer; /* in its body, as unoptimized code always has */
    bool frame_is_complete; /* the stack and frame pointers are as the prologue left them */
    struct place frame_address;
};

enum location_form {
    LOCATION_ABSENT,
    LOCATION_EXACT,  /* a constant, or from a list, which says for which instructions it holds */
    LOCATION_SINGLE, /* one for the whole function, which compilers take to start after the prologue */
};

struct location {
    enum location_form form;
    struct place place;
    bool needs_frame; /* it is relative to a register that the prologue sets, and that is not valid here */
};

static const char optimized_out[] = "the compiler has optimized it out at this place";
static const char too_complex[] = "the compiler keeps only a formula for it here, which cannot be followed";

static struct place in_register(uint64_t number, uint64_t offset)
{
    if (number >= REGISTER_COUNT)
        return place_nowhere("it is in a floating-point register, which BPF cannot read");
    return place_plus(place_of_input(INPUT_REGISTER + (uint32_t)number), offset);
}

static struct place constant(uint64_t number)
{
    return (struct place){.kind = PLACE_VALUE, .constant = (int64_t)number};
}

static struct place frame_address_at(const struct object *program, const struct object *debug_file,
                                     uint64_t elf_address)
{
    SCOPED(arena) struct arena arena = {0};
    SCOPED(cfi) struct cfi eh_frame = cfi_from_eh_frame(program), debug_frame = {0};
    const struct rule *rule = cfi_rule(&eh_frame, elf_address, &arena);

    if (!rule) {
        debug_frame = cfi_from_debug_frame(debug_file);
        rule = cfi_rule(&debug_frame, elf_address, &arena);
    }
    if (!rule || rule->cfa.base >= REGISTER_COUNT || rule->cfa.load)
        return place_nowhere("it is on the stack, and the unwind tables do not say where the frame is");
    return in_register(rule->cfa.base, (uint64_t)rule->cfa.offset);
}

/* A function in several ranges starts with the first that it lists. */
static uint64_t entry_of(Dwarf_Die *function)
{
    Dwarf_Addr base, start, end;

    return !dwarf_entrypc(function, &start) || dwarf_ranges(function, 0, &base, &start, &end) > 0 ? start : 0;
}

/* Returns the end of the address range that holds `entry`. */
static uint64_t end_of_range(Dwarf_Die *function, uint64_t entry)
{
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;

    for (size_t i = 0; i < ENTRY_MAX_VISITS && (next = dwarf_ranges(function, next, &base, &start, &end)) > 0;
         i++)
        if (start <= entry && entry < end)
            return end;
    return entry;
}

/* `program` has the code, and `file` has `function`. */
static struct pc_info pc_info_at(const struct object *program, const struct dwarf_file *file,
                                 Dwarf_Die function, uint64_t elf_address)
{
    const uint64_t entry = entry_of(&function);
    struct pc_info pc = {
        .function = function,
        .elf_address = elf_address,
        .is_entry = elf_address == entry,
        .is_in_prologue = true,
        .frame_address = calling_frame_address(),
    };

    if (pc.is_entry)
        return pc;
    pc.frame_address = frame_address_at(program, file->object, elf_address);

    const uint64_t body =
        line_table_body_start(file, dwarf_dieoffset(&function), entry, end_of_range(&function, entry));

    /* Where the body starts at once, a frame may yet be made on some paths only. */
    const struct place in_body = frame_address_at(program, file->object, body);
    pc.has_frame_pointer = in_body.terms[0].input == INPUT_REGISTER + REGISTER_FP;
    pc.is_in_prologue = entry <= elf_address && elf_address < body;
    pc.is_in_epilogue = !pc.is_in_prologue &&
                        pc.frame_address.terms[0].input == INPUT_REGISTER + REGISTER_SP &&
                        (pc.has_frame_pointer || pc.frame_address.constant < in_body.constant);
    pc.frame_is_complete = !pc.is_in_prologue && body != entry && in_body.kind == PLACE_VALUE &&
                           place_equals(&in_body, &pc.frame_address);
    return pc;
}

struct expression_at {
    enum location_form form;
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
};

/*
 * gcc lets statements take effect before any instruction has run: after `n++`, n may be "rdi + 1" from the
 * very entry. What was passed is then in an empty range before that one.
 */
static struct expression_at expression_at(const struct pc_info *pc, Dwarf_Die *die, unsigned attribute)
{
    struct expression_at found = {.form = LOCATION_EXACT};
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;

    if (!dwarf_attr(die, attribute, &found.attribute))
        return (struct expression_at){0};
    for (size_t i = 0; i < ENTRY_MAX_VISITS; i++) {
        next =
            dwarf_getlocations(&found.attribute, next, &base, &start, &end, &found.operations, &found.count);
        if (next <= 0)
            break;
        if (end == UINT64_MAX)
            found.form = LOCATION_SINGLE;
        if ((start <= pc->elf_address && pc->elf_address < end) || (pc->is_entry && start == pc->elf_address))
            return found;
    }
    return (struct expression_at){0};
}

static bool names_register(const Dwarf_Op *operation, uint64_t *number)
{
    *number = operation->atom == DW_OP_regx ? operation->number : (uint64_t)operation->atom - DW_OP_reg0;
    return operation->atom == DW_OP_regx || (operation->atom >= DW_OP_reg0 && operation->atom <= DW_OP_reg31);
}

static bool is_constant(const Dwarf_Op *operation, uint64_t *number)
{
    const bool is_literal = operation->atom >= DW_OP_lit0 && operation->atom <= DW_OP_lit31;

    *number = is_literal ? (uint64_t)operation->atom - DW_OP_lit0 : operation->number;
    return is_literal || (operation->atom >= DW_OP_const1u && operation->atom <= DW_OP_consts);
}

static bool is_based(const Dwarf_Op *operation)
{
    return operation->atom >= DW_OP_breg0 && operation->atom <= DW_OP_breg31;
}

static struct place frame_base(const struct pc_info *pc, bool *needs_frame)
{
    Dwarf_Die function = pc->function;
    const struct expression_at base = expression_at(pc, &function, DW_AT_frame_base);
    uint64_t number;

    if (base.count != 1)
        return place_nowhere(too_complex);
    if (base.operations->atom == DW_OP_call_frame_cfa)
        return pc->frame_address;
    *needs_frame = base.form == LOCATION_SINGLE && !pc->frame_is_complete;
    if (is_based(base.operations))
        return in_register((uint64_t)base.operations->atom - DW_OP_breg0, base.operations->number);
    return names_register(base.operations, &number) ? in_register(number, 0) : place_nowhere(too_complex);
}

/* The program may be loaded anywhere, but its distance from the probe is fixed. */
static struct place at_address(const struct pc_info *pc, uint64_t elf_address)
{
    return in_register(REGISTER_PC, elf_address - pc->elf_address);
}

static struct place first_value(const struct pc_info *pc, struct expression_at *expression, bool *needs_frame)
{
    const Dwarf_Op *operation = expression->operations;
    Dwarf_Attribute indexed;
    uint64_t number;

    if (is_constant(operation, &number))
        return constant(number);
    if (is_based(operation)) {
        number = (uint64_t)operation->atom - DW_OP_breg0;
        /* Even in a list, clang lets a stack slot run on through the epilogue. */
        *needs_frame = (number == REGISTER_SP || number == REGISTER_FP) &&
                       (expression->form == LOCATION_SINGLE ? !pc->frame_is_complete : pc->is_in_epilogue);
        return in_register(number, operation->number);
    }
    switch (operation->atom) {
    case DW_OP_fbreg:
        return place_plus(frame_base(pc, needs_frame), operation->number);
    case DW_OP_call_frame_cfa:
        return pc->frame_address;
    case DW_OP_addr:
        return at_address(pc, operation->number);
    case DW_OP_addrx:
        if (dwarf_getlocation_attr(&expression->attribute, operation, &indexed) ||
            dwarf_formaddr(&indexed, &number))
            return place_nowhere(too_complex);
        return at_address(pc, number);
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        return place_nowhere("its register has been reused by this place; probe the function's entry");
    case DW_OP_GNU_parameter_ref:
    case DW_OP_implicit_pointer:
    case DW_OP_GNU_implicit_pointer:
        return place_nowhere(optimized_out);
    default:
        return place_nowhere(too_complex);
    }
}

/* Understands one value plus constants, which is an address unless DW_OP_stack_value follows. */
static struct place evaluate(const struct pc_info *pc, struct expression_at *expression, bool *needs_frame)
{
    const Dwarf_Op *next = expression->operations + 1, *end = expression->operations + expression->count;
    uint64_t number;

    if (next == end && names_register(expression->operations, &number))
        return in_register(number, 0);

    struct place place = first_value(pc, expression, needs_frame);
    if (place.kind == PLACE_NOWHERE)
        return place;
    for (; next < end; next++) {
        if (next->atom == DW_OP_plus_uconst)
            place = place_plus(place, next->number);
        else if (next + 1 < end && is_constant(next, &number) &&
                 (next[1].atom == DW_OP_plus || next[1].atom == DW_OP_minus))
            place = place_plus(place, (++next)->atom == DW_OP_plus ? number : -number);
        else
            break;
    }
    if (next + 1 == end && next->atom == DW_OP_stack_value)
        return place;
    if (next != end && !(next + 2 == end && next[0].atom == DW_OP_deref && next[1].atom == DW_OP_stack_value))
        return place_nowhere(too_complex);
    place.kind = PLACE_MEMORY;
    place.space = SPACE_USER;
    return place;
}

/* `size` is that of the parameter's type. */
static struct location dwarf_locate(const struct pc_info *pc, Dwarf_Die *parameter, uint64_t size)
{
    struct expression_at expression = expression_at(pc, parameter, DW_AT_location);
    struct location location = {.form = expression.form};
    uint64_t number;

    if (entry_number(parameter, DW_AT_const_value, &number))
        return (struct location){.form = LOCATION_EXACT, .place = constant(number)};
    if (expression.count && expression.operations[expression.count - 1].atom == DW_OP_piece &&
        expression.operations[expression.count - 1].number >= size)
        expression.count--;
    if (!expression.count)
        return (struct location){.form = LOCATION_ABSENT, .place = place_nowhere(optimized_out)};
    for (size_t i = 0; i < expression.count; i++) {
        if (expression.operations[i].atom == DW_OP_piece ||
            expression.operations[i].atom == DW_OP_bit_piece) {
            location.place = place_nowhere("it is split into pieces; use argN or ctx->REGISTER for each");
            return location;
        }
    }
    location.place = evaluate(pc, &expression, &location.needs_frame);
    return location;
}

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
        const struct parameter *instance = NULL;

        VECTOR_FOR_EACH (candidate, &own)
            if (!instance && entry_origin(candidate->die).addr == entry_origin(parameter->die).addr)
                instance = candidate;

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
        const struct object *file;

        TRY_ALLOC(fresh && map_put(&types->by_module, (uintptr_t)site->module, fresh));
        known = TAKE(fresh);
        for (size_t i = 0; !known->program && (file = locator_file(types->locator, site->module, i)); i++)
            known->program = dwarf_program_open(types->locator, site->module, file);
    }

    struct dwarf_view *view = known->program ? dwarf_program_view(known->program, site->elf_address) : NULL;
    if (view) {
        scope->own_types = &view->source;
        scope->globals.view = view;
    }
    if (site->provider)
        return NULL;
    scope->lacks_parameters = !view || !dwarf_view_function(view, site->elf_address, &function);
    if (scope->lacks_parameters)
        return NULL;
    if (scope->is_return)
        scope_describe_result(scope, dwarf_type_of(known->program, &function));
    return dwarf_bind_parameters(scope, known->program, site, function);
}
