/* A kernel function's scope. BTF has its prototype but no locations, so those follow from the convention. */
#include "probe/compile/site_scopes.h"
#include "probe/types/btf_types.h"
#include "probe/types/calling.h"

enum {
    MAX_DEPTH = 16
};

static uint64_t size_of(const struct btf_index *index, struct btf_ref ref)
{
    const int64_t size = btf__resolve_size(index->units.items[ref.unit].btf, ref.id);

    return size > 0 ? (uint64_t)size : 0;
}

/* The kernel has no floating point, so every scalar is an integer. */
static void add_scalars(const struct btf_index *index, struct btf_ref ref, uint64_t offset, size_t depth,
                        struct abi_class *abi)
{
    const struct btf_type *type = btf_index_type(index, ref);

    if (depth == MAX_DEPTH || btf_is_float(type)) {
        abi->is_unknown = true;
    } else if (btf_is_array(type)) {
        const struct btf_ref element = btf_index_follow(index, ref, btf_array(type)->type);

        for (uint32_t i = 0; i < MIN(btf_array(type)->nelems, CALLING_MAX_IN_REGISTERS); i++)
            add_scalars(index, element, offset + i * size_of(index, element), depth + 1, abi);
    } else if (btf_is_composite(type)) {
        for (uint32_t i = 0; i < btf_vlen(type); i++) {
            const uint64_t bit_offset = offset * 8 + btf_member_bit_offset(type, i);

            if (btf_member_bitfield_size(type, i))
                abi_add_bits(abi, bit_offset, btf_member_bitfield_size(type, i));
            else
                add_scalars(index, btf_index_follow(index, ref, btf_members(type)[i].type), bit_offset / 8,
                            depth + 1, abi);
        }
    } else {
        abi_add_scalar(abi, SCALAR_INTEGER, offset, size_of(index, ref));
    }
}

/* `id` is a type that `prototype` refers to. */
static struct abi_class classify(const struct btf_index *index, struct btf_ref prototype, uint32_t id)
{
    const struct btf_ref ref = btf_index_follow(index, prototype, id);
    struct abi_class abi = {.size = size_of(index, ref)};

    if (ref.id)
        add_scalars(index, ref, 0, 0, &abi);
    return abi;
}

/* A trampoline gives each argument as many 8-byte slots as it needs, wherever the caller put it. */
static size_t slots_for(const struct abi_class *abi)
{
    return align_up(abi->size, CALLING_WORD) / CALLING_WORD;
}

static struct place in_slot(size_t slot, size_t count)
{
    if (count != 1)
        return place_nowhere("it does not fit in one register");
    if (slot >= VM_MAX_ARGUMENTS)
        return place_nowhere("fentry does not pass so many arguments");
    return place_of_input(INPUT_ARGUMENT + (uint32_t)slot);
}

/* With a reason `why_not`, the names are bound only to give it. */
static struct error *bind_parameters(struct scope *scope, struct btf_ref prototype, enum kernel_hook hook,
                                     const char *why_not)
{
    struct btf_source *types = btf_source_of(scope->kernel_types);
    const struct btf_type *type = btf_index_type(&types->index, prototype);
    const struct abi_class result = classify(&types->index, prototype, type->type);
    struct call call = call_begin(&result, SPACE_ANY);

    for (size_t i = 0, slot = 0; i < btf_vlen(type); i++) {
        const struct btf_param *parameter = btf_params(type) + i;
        const struct abi_class abi = classify(&types->index, prototype, parameter->type);
        struct binding binding = {
            .name = btf_index_string(&types->index, prototype, parameter->name_off),
            .type = btf_source_type(types, prototype, parameter->type),
            .place = hook == HOOK_FENTRY ? in_slot(slot, slots_for(&abi)) : call_next(&call, &abi),
            .pointees = SPACE_ANY,
            .at_entry = scope->is_return,
            .is_declared = true,
        };

        slot += slots_for(&abi);
        if (why_not)
            binding.place = place_nowhere(why_not);
        if (*binding.name)
            TRY(scope_bind(scope, binding));
    }
    return NULL;
}

static struct error *bind_named(struct scope *scope, const struct btf_refs *functions, enum kernel_hook hook)
{
    struct btf_source *types = btf_source_of(scope->kernel_types);
    const bool agree = btf_all_agree(&types->index, functions);
    const char *why_not = NULL;

    if (!agree)
        why_not = "several kernel functions have this name, and their parameters differ; use arg1 to arg6";
    else if (hook == HOOK_KPROBE_INSIDE)
        why_not =
            "BTF does not say where a parameter is past the function's first instruction; use ctx->REGISTER";
    VECTOR_FOR_EACH (function, functions) {
        const struct btf_ref prototype = btf_index_prototype(&types->index, *function);

        TRY(bind_parameters(scope, prototype, hook, why_not));
        if (agree) {
            scope_describe_result(
                scope, btf_source_type(types, prototype, btf_index_type(&types->index, prototype)->type));
            break;
        }
    }
    return NULL;
}

/* Returns how many of a trampoline's slots the arguments fill. Makes `result` nowhere if there is none. */
static size_t count_slots(const struct btf_index *index, struct btf_ref function, struct place *result)
{
    const struct btf_ref prototype = btf_index_prototype(index, function);
    const struct btf_type *type = btf_index_type(index, prototype);
    size_t slots = 0;

    for (size_t i = 0; i < btf_vlen(type); i++) {
        const struct abi_class abi = classify(index, prototype, btf_params(type)[i].type);

        slots += slots_for(&abi);
    }
    if (!type->type)
        *result = place_nowhere("the function returns nothing");
    return slots;
}

struct error *scope_for_kernel_function(struct scope *scope, const char *name, enum kernel_hook hook)
{
    const bool is_fentry = hook == HOOK_FENTRY;
    const bool is_syscall =
        hook == HOOK_KPROBE_SYSCALL || (is_fentry && has_prefix(name, ARCH_SYSCALL_PREFIX));
    const enum vm_space pointees = is_syscall ? SPACE_USER : SPACE_ANY;
    const uint32_t first_input = is_fentry ? INPUT_ARGUMENT : calling_argument(0).terms[0].input;
    struct btf_index *index = &btf_source_of(scope->kernel_types)->index;
    struct place result = is_fentry ? place_of_input(INPUT_RESULT) : calling_result();
    AUTO_VECTOR struct btf_refs functions = {0};

    scope->takes_signature = true;
    TRY(scope_bind_registers(scope, SPACE_ANY,
                             is_fentry ? "this probe uses fentry, which is given no registers" : NULL));
    /* A clone such as tcp_ack.isra.0 does not take what its original declares. */
    if (!is_syscall && !strchr(name, '.'))
        btf_index_find(index, 1 << BTF_KIND_FUNC, name, true, &functions);

    const size_t slots =
        is_fentry && functions.count ? count_slots(index, functions.items[0], &result) : SIZE_MAX;
    for (size_t i = 0; i < CALLING_ARGUMENTS; i++) {
        struct place place = is_fentry ? in_slot(i, 1) : calling_argument(i);

        if (is_syscall)
            place = calling_syscall_argument(i, first_input);
        else if (i >= slots)
            place = place_nowhere("the function has fewer arguments");
        TRY(scope_bind_argument(scope, i, place, pointees));
    }
    if (scope->is_return)
        TRY(scope_bind_result(scope, result, pointees));
    TRY(bind_named(scope, &functions, hook));
    /* Last, so that on entry a parameter may have that name. */
    return scope->is_return ? NULL : scope_bind_result(scope, result, pointees);
}

struct error *scope_for_kernel_site(struct scope *scope, const struct attachment *site, int tracefs)
{
    const enum kernel_hook kprobe = site->syscall  ? HOOK_KPROBE_SYSCALL
                                    : site->offset ? HOOK_KPROBE_INSIDE
                                                   : HOOK_KPROBE;
    SCOPED(tracepoint) struct tracepoint enter = {0}, exit = {0};

    if (site->kind != ATTACH_TRACEPOINT)
        return scope_for_kernel_function(scope, site->name,
                                         site->kind == ATTACH_FENTRY ? HOOK_FENTRY : kprobe);
    if (!site->syscall) {
        TRY(tracefs_read_tracepoint(tracefs, site->group, site->name, &enter));
        return scope_for_tracepoint(scope, &enter);
    }
    TRY(tracefs_read_syscall(tracefs, site->syscall, &enter, &exit));
    return scope_for_syscall(scope, &enter, site->is_return ? &exit : NULL);
}
