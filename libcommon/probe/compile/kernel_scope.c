/* A kernel function's scope. BTF has its prototype but no locations, so those follow from the convention. */
#include "probe/compile/site_scopes.h"
#include "probe/types/btf_types.h"
#include "probe/types/calling.h"

enum {
    MAX_DEPTH = 16
};

struct prototype {
    struct btf_source *types;
    struct btf_ref ref;
    const struct btf_type *type;
};

static struct prototype prototype_of(struct btf_source *types, struct btf_ref function)
{
    const struct btf_index *index = &types->index;
    const struct btf_ref ref = btf_index_follow(index, function, btf_index_type(index, function)->type);

    return (struct prototype){.types = types, .ref = ref, .type = btf_index_type(index, ref)};
}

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

static struct abi_class classify(const struct prototype *prototype, uint32_t id)
{
    const struct btf_index *index = &prototype->types->index;
    const struct btf_ref ref = btf_index_follow(index, prototype->ref, id);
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
static struct error *bind_parameters(struct scope *scope, const struct prototype *prototype,
                                     enum kernel_hook hook, const char *why_not)
{
    const struct abi_class result = classify(prototype, prototype->type->type);
    struct call call = call_begin(&result, SPACE_ANY);

    for (size_t i = 0, slot = 0; i < btf_vlen(prototype->type); i++) {
        const struct btf_param *parameter = btf_params(prototype->type) + i;
        const struct abi_class abi = classify(prototype, parameter->type);
        struct binding binding = {
            .name = btf_index_string(&prototype->types->index, prototype->ref, parameter->name_off),
            .type = btf_source_type(prototype->types, prototype->ref, parameter->type),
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
        const struct prototype prototype = prototype_of(types, *function);

        TRY(bind_parameters(scope, &prototype, hook, why_not));
        if (agree) {
            scope_describe_result(scope, btf_source_type(types, prototype.ref, prototype.type->type));
            break;
        }
    }
    return NULL;
}

static struct error *bind_trampoline(struct scope *scope, const struct btf_refs *functions)
{
    size_t slots = CALLING_ARGUMENTS;
    struct place result = place_of_input(INPUT_RESULT);

    if (functions->count) {
        const struct prototype prototype =
            prototype_of(btf_source_of(scope->kernel_types), functions->items[0]);

        slots = 0;
        for (size_t i = 0; i < btf_vlen(prototype.type); i++) {
            const struct abi_class abi = classify(&prototype, btf_params(prototype.type)[i].type);

            slots += slots_for(&abi);
        }
        if (!prototype.type->type)
            result = place_nowhere("the function returns nothing");
    }
    for (size_t i = 0; i < CALLING_ARGUMENTS; i++)
        TRY(scope_bind_argument(scope, i,
                                i < slots ? in_slot(i, 1) : place_nowhere("the function has fewer arguments"),
                                SPACE_ANY));
    return scope->is_return ? scope_bind_result(scope, result, SPACE_ANY) : NULL;
}

static struct error *bind_kprobe(struct scope *scope)
{
    for (size_t i = 0; i < CALLING_ARGUMENTS; i++)
        TRY(scope_bind_argument(scope, i, calling_argument(i), SPACE_ANY));
    return scope->is_return ? scope_bind_result(scope, calling_result(), SPACE_ANY) : NULL;
}

static struct error *bind_syscall_wrapper(struct scope *scope, bool is_fentry)
{
    const uint32_t registers = is_fentry ? INPUT_ARGUMENT : calling_argument(0).terms[0].input;

    for (size_t i = 0; i < CALLING_ARGUMENTS; i++)
        TRY(scope_bind_argument(scope, i, calling_syscall_argument(i, registers), SPACE_USER));
    return scope_bind_result(scope, is_fentry ? place_of_input(INPUT_RESULT) : calling_result(), SPACE_USER);
}

struct error *scope_for_kernel_function(struct scope *scope, const char *name, enum kernel_hook hook)
{
    const bool is_fentry = hook == HOOK_FENTRY;
    AUTO_VECTOR struct btf_refs functions = {0};

    scope->takes_signature = true;
    TRY(scope_bind_registers(scope, SPACE_ANY,
                             is_fentry ? "this probe uses fentry, which is given no registers" : NULL));
    if (hook == HOOK_KPROBE_SYSCALL || (is_fentry && calling_is_syscall_wrapper(name)))
        return bind_syscall_wrapper(scope, is_fentry);

    /* A clone such as tcp_ack.isra.0 does not take what its original declares. */
    if (!strchr(name, '.'))
        btf_index_find(&btf_source_of(scope->kernel_types)->index, 1 << BTF_KIND_FUNC, name, true,
                       &functions);
    TRY(is_fentry ? bind_trampoline(scope, &functions) : bind_kprobe(scope));
    TRY(bind_named(scope, &functions, hook));
    /* Last, so that on entry a parameter may have that name. */
    return scope->is_return ? NULL : scope_bind_result(scope, calling_result(), SPACE_ANY);
}
