#include "probe/types/scope.h"

#include "probe/types/calling.h"

void scope_deinit(struct scope *scope)
{
    free(TAKE(scope->bindings.items));
    arena_deinit(&scope->arena);
}

struct error *scope_bind(struct scope *scope, struct binding binding)
{
    TRY_ALLOC(binding.name && binding.type);
    TRY_ALLOC(binding.name = arena_string(&scope->arena, binding.name));
    TRY_ALLOC(VECTOR_PUSH(&scope->bindings, binding));
    return NULL;
}

/* These have no declared type, and bcc's probes count on their being unsigned and wide. */
static struct binding word(const char *name, struct place place, enum vm_space pointees)
{
    return (struct binding){
        .name = name, .type = type_integer(sizeof(uint64_t), false), .place = place, .pointees = pointees};
}

struct error *scope_bind_argument(struct scope *scope, size_t index, struct place place,
                                  enum vm_space pointees)
{
    struct binding binding = word(arena_printf(&scope->arena, "arg%zu", index + 1), place, pointees);

    binding.at_entry = scope->is_return;
    return scope_bind(scope, binding);
}

struct error *scope_bind_result(struct scope *scope, struct place place, enum vm_space pointees)
{
    if (!scope->is_return)
        place = place_nowhere("only a return probe (r:...) has a return value");
    return scope_bind(scope, word("retval", place, pointees));
}

void scope_describe_result(struct scope *scope, const struct type *type)
{
    VECTOR_FOR_EACH (binding, &scope->bindings)
        if (type && type->kind == TYPE_POINTER && !binding->is_declared && !strcmp(binding->name, "retval"))
            binding->as_pointer = type;
}

struct error *scope_bind_registers(struct scope *scope, enum vm_space pointees, const char *why_not)
{
    for (uint32_t number = 0; number < REGISTER_COUNT; number++) {
        const struct place place = why_not ? place_nowhere(why_not) : place_of_input(INPUT_REGISTER + number);
        const char *name = arena_printf(&scope->arena, "ctx->%s", calling_register_name(number));

        TRY(scope_bind(scope, word(name, place, pointees)));
    }
    return NULL;
}

bool place_equals(const struct place *a, const struct place *b)
{
    return a->kind == b->kind && a->kind != PLACE_NOWHERE && a->constant == b->constant &&
           !memcmp(a->terms, b->terms, sizeof(a->terms));
}
