/*
 * Parameters by name, held against running programs. Each fixture is stepped through under ptrace, and
 * wherever a parameter is said to be, the value that its name promises must be there.
 */
#include "support.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "probe/compile/site_scopes.h"
#include "tests/fixtures/scopes/records.h"

static const char *const variants[] = {"gcc-O0", "gcc-O2", "gcc4", "gcc-lto", "clang-O0", "clang-O2", "dwz"};

#define FOR_EACH_VARIANT(variant) \
    for (const char *const *variant = variants; (variant) < variants + ARRAY_SIZE(variants); (variant)++)

/* One function of one fixture, and its scope at the place that was last looked at. */
struct subject {
    char path[512], symbol[128];
    uint64_t size;
    struct module module;
    struct user_types types;
    struct user_site site;
    struct scope scope;
    pid_t pid;
    uint64_t bias;
    struct user_regs_struct registers;
};

static void subject_deinit(struct subject *subject)
{
    if (subject->pid) {
        kill(subject->pid, SIGKILL);
        waitpid(subject->pid, NULL, 0);
    }
    scope_deinit(&subject->scope);
    user_types_deinit(&subject->types);
    locator_free(subject->types.locator);
    object_free(subject->module.object);
}

static void look_at(struct subject *subject, uint64_t elf_address, bool is_return)
{
    scope_deinit(&subject->scope);
    subject->scope = (struct scope){.is_return = is_return};
    subject->site.elf_address = elf_address;
    subject->site.is_at_entry = elf_address == subject->site.function_start;
    assert_ok(scope_for_user_site(&subject->scope, &subject->site, &subject->types, true));
}

static void open_subject(struct subject *subject, const char *program, const char *variant,
                         const char *function)
{
    char line[256], *rest;

    snprintf(subject->path, sizeof(subject->path), FIXTURES "/scopes/%s%s", program, variant);
    AUTO(pipe) FILE *nm = oracle("nm -S %s | grep -E ' %s($|[.])'", subject->path, function);
    assert_non_null(fgets(line, sizeof(line), nm));
    subject->module = module_for(subject->path);
    subject->site = (struct user_site){.module = &subject->module, .name = subject->symbol};
    subject->site.is_go = subject->site.go_uses_registers = !strcmp(program, "go");
    subject->site.function_start = strtoull(line, &rest, 16);
    subject->size = strtoull(rest, &rest, 16);
    assert_int_equal(sscanf(rest, "%*s %127s", subject->symbol), 1);
    assert_ok(locator_new(&(struct locator_options){0}, &subject->types.locator));
    look_at(subject, subject->site.function_start, false);
}

static const struct binding *bound(const struct subject *subject, const char *name)
{
    VECTOR_FOR_EACH (binding, &subject->scope.bindings)
        if (!strcmp(binding->name, name))
            return binding;
    fail_msg("%s: %s has no %s", subject->path, subject->symbol, name);
    abort();
}

/* The signals that Go sends itself are dropped. */
static void resume(struct subject *subject, enum __ptrace_request how)
{
    int status;

    do {
        assert_int_equal(ptrace(how, subject->pid, NULL, NULL), 0);
        assert_int_equal(waitpid(subject->pid, &status, 0), subject->pid);
        assert_true(WIFSTOPPED(status));
    } while (WSTOPSIG(status) != SIGTRAP);
    assert_int_equal(ptrace(PTRACE_GETREGS, subject->pid, NULL, &subject->registers), 0);
}

static uint64_t load_bias(const struct subject *subject)
{
    char line[64];
    AUTO(pipe) FILE *maps = oracle("head -n 1 /proc/%d/maps", subject->pid);

    assert_non_null(fgets(line, sizeof(line), maps));
    return subject->module.object->header.e_type == ET_DYN ? strtoull(line, NULL, 16) : 0;
}

static void run_to_entry(struct subject *subject)
{
    const long breakpoint = 0xcc;

    if (!(subject->pid = fork())) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execl(subject->path, subject->path, NULL);
        _exit(1);
    }
    assert_int_equal(waitpid(subject->pid, NULL, 0), subject->pid);
    subject->bias = load_bias(subject);

    const uint64_t address = subject->bias + subject->site.function_start;
    const long code = ptrace(PTRACE_PEEKTEXT, subject->pid, address, NULL);
    assert_int_equal(ptrace(PTRACE_POKETEXT, subject->pid, address, breakpoint | (code & ~0xffL)), 0);
    resume(subject, PTRACE_CONT);
    assert_int_equal(--subject->registers.rip, address);
    assert_int_equal(ptrace(PTRACE_POKETEXT, subject->pid, address, code), 0);
    assert_int_equal(ptrace(PTRACE_SETREGS, subject->pid, NULL, &subject->registers), 0);
}

static int64_t value_of(const struct subject *subject, const struct binding *binding)
{
    const struct user_regs_struct *r = &subject->registers;
    const uint64_t inputs[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
                               r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip};
    const struct place *place = &binding->place;
    const uint64_t unused_bits = 64 - 8 * binding->type->size;
    uint64_t value = (uint64_t)place->constant + inputs[place->terms[0].input] * place->terms[0].scale;

    if (place->kind == PLACE_MEMORY)
        value = (uint64_t)ptrace(PTRACE_PEEKDATA, subject->pid, value, NULL);
    return (int64_t)(value << unused_bits) >> unused_bits;
}

/* Checks the parameters whose names give their values. Returns how many of them are within reach. */
static size_t check_values(const struct subject *subject)
{
    size_t count = 0;

    VECTOR_FOR_EACH (binding, &subject->scope.bindings) {
        const char *digits = strpbrk(binding->name, "0123456789");
        if (!binding->is_declared || !digits || binding->place.kind == PLACE_NOWHERE)
            continue;

        const int64_t expected = strtol(digits, NULL, 10) * (binding->name[0] == 'm' ? -1 : 1);
        if (value_of(subject, binding) != expected)
            fail_msg("%s: %s is %" PRId64 " at %s+%" PRIu64, subject->path, binding->name,
                     value_of(subject, binding), subject->symbol,
                     subject->site.elf_address - subject->site.function_start);
        count++;
    }
    return count;
}

static void expect_at_entry(const char *program, const char *variant, const char *function, size_t count)
{
    SCOPED(subject) struct subject subject = {0};

    open_subject(&subject, program, variant, function);
    run_to_entry(&subject);
    if (check_values(&subject) != count)
        fail_msg("%s: only %zu parameters of %s are within reach", subject.path, check_values(&subject),
                 function);
}

TEST(finds_parameters_in_registers_and_on_the_stack_at_entry)
{
    FOR_EACH_VARIANT(variant)
    {
        expect_at_entry("calls-", *variant, "many", 8);
        expect_at_entry("calls-", *variant, "in_registers", 2);
    }
}

TEST(finds_parameters_that_follow_floats_structs_and_a_hidden_result)
{
    FOR_EACH_VARIANT(variant)
    expect_at_entry("calls-", *variant, "awkward", 3);
}

TEST(gives_what_was_passed_though_the_first_statement_changes_it)
{
    FOR_EACH_VARIANT(variant)
    expect_at_entry("calls-", *variant, "changes", 1);
}

TEST(follows_a_clone_that_has_lost_parameters)
{
    SCOPED(subject) struct subject subject = {0};

    FOR_EACH_VARIANT(variant)
    expect_at_entry("calls-", *variant, "cloned", 2);
    open_subject(&subject, "calls-", "gcc-O2", "cloned");
    assert_non_null(strchr(subject.symbol, '.'));
    assert_non_null(strstr(bound(&subject, "unused")->place.why, "optimized"));
}

TEST(finds_the_parameters_of_methods_and_objects_passed_by_address)
{
    FOR_EACH_VARIANT(variant)
    {
        expect_at_entry("classes-", *variant, "method", 1);
        expect_at_entry("classes-", *variant, "by_address", 2);
    }
}

TEST(finds_go_parameters_and_leaves_out_results)
{
    SCOPED(subject) struct subject subject = {0};

    open_subject(&subject, "go", "", "main.work");
    run_to_entry(&subject);
    assert_int_equal(check_values(&subject), 2);
    assert_int_equal(value_of(&subject, bound(&subject, "arg3")), strlen("text"));
    assert_non_null(strstr(bound(&subject, "text")->place.why, "split"));
    VECTOR_FOR_EACH (binding, &subject.scope.bindings)
        assert_string_not_equal(binding->name, "result");
}

/* Returns how many values were within reach. */
static size_t step_through(const char *variant, const char *function)
{
    SCOPED(subject) struct subject subject = {0};
    size_t checked = 0;

    open_subject(&subject, "calls-", variant, function);
    run_to_entry(&subject);
    for (const uint64_t entry_sp = subject.registers.rsp; subject.registers.rsp <= entry_sp;) {
        resume(&subject, PTRACE_SINGLESTEP);

        const uint64_t elf_address = subject.registers.rip - subject.bias;
        if (elf_address - subject.site.function_start < subject.size) {
            look_at(&subject, elf_address, false);
            checked += check_values(&subject);
        }
    }
    return checked;
}

TEST(is_right_or_refuses_at_every_instruction)
{
    FOR_EACH_VARIANT(variant)
    {
        assert_true(step_through(*variant, "many") > 4);
        assert_true(step_through(*variant, "awkward") > 4);
        step_through(*variant, "in_registers");
        assert_true(step_through(*variant, "cloned") > 4);
    }
}

TEST(refuses_a_floating_point_register)
{
    FOR_EACH_VARIANT(variant)
    {
        SCOPED(subject) struct subject subject = {0};

        open_subject(&subject, "calls-", *variant, "awkward");
        assert_non_null(strstr(bound(&subject, "real")->place.why, "floating-point"));
    }
}

TEST(a_return_probe_has_the_entrys_parameters_and_an_unsigned_result_that_can_be_followed)
{
    SCOPED(subject) struct subject subject = {0};

    open_subject(&subject, "calls-", "gcc-O2", "serve");
    look_at(&subject, subject.site.function_start, true);
    assert_true(bound(&subject, "order")->at_entry);
    assert_ptr_equal(bound(&subject, "retval")->type, type_builtin("u64"));
    assert_string_equal(bound(&subject, "retval")->as_pointer->target->name, "struct order");
}

static struct member member_of(const struct type *record, const char *name)
{
    struct member member = {0};

    if (!record->source->find_member(record->source, record, name, &member, NULL))
        fail_msg("%s has no %s", record->name, name);
    return member;
}

static void expect_bit_field(const struct type *record, const char *name, const order_t *only_it_set)
{
    const struct member member = member_of(record, name);

    for (size_t bit = 0; bit < 8 * sizeof(*only_it_set); bit++)
        assert_int_equal(((const uint8_t *)only_it_set)[bit / 8] >> bit % 8 & 1,
                         bit - member.bit_offset < member.bit_size);
}

TEST(lays_out_members_as_the_compiler_does)
{
    static const order_t ready = {.ready = 1}, delta = {.delta = -1}, wide = {.wide = (1UL << 40) - 1};

    FOR_EACH_VARIANT(variant)
    {
        SCOPED(subject) struct subject subject = {0};

        open_subject(&subject, "calls-", *variant, "serve");
        const struct type *order = bound(&subject, "order")->type->target;
        assert_int_equal(order->size, sizeof(order_t));
        assert_int_equal(member_of(order, "id").bit_offset, 8 * offsetof(order_t, id));
        assert_int_equal(member_of(order, "high").bit_offset, 8 * offsetof(order_t, high));
        assert_int_equal(member_of(order, "grid").type->size, sizeof(ready.grid));
        assert_int_equal(member_of(order, "grid").type->target->size, sizeof(ready.grid[0]));
        assert_int_equal(member_of(order, "rest").type->size, 0);
        assert_true(member_of(order, "mood").type->is_signed);
        expect_bit_field(order, "ready", &ready);
        expect_bit_field(order, "delta", &delta);
        expect_bit_field(order, "wide", &wide);
        assert_int_equal(member_of(member_of(order, "hidden").type->target, "second").bit_offset, 64);
    }
}

TEST(finds_types_and_constants_by_name_or_suggests_one)
{
    FOR_EACH_VARIANT(variant)
    {
        SCOPED(subject) struct subject subject = {0};
        struct suggestion near = {.wanted = "MOOD_HIHG"};
        int64_t value;

        open_subject(&subject, "calls-", *variant, "serve");
        struct type_source *types = subject.scope.own_types;
        assert_int_equal(types->find_type(types, TAG_TYPEDEF, "order_t", NULL)->size, sizeof(order_t));
        assert_null(types->find_type(types, TAG_UNION, "order", NULL));
        assert_true(types->find_constant(types, "MOOD_LOW", &value, NULL) && value == MOOD_LOW);
        assert_true(types->find_constant(types, "MOOD_HIGH", &value, NULL) && value == MOOD_HIGH);
        assert_false(types->find_constant(types, near.wanted, &value, &near));
        assert_string_equal(near.best, "MOOD_HIGH");
    }
}

TEST(a_name_that_two_files_use_means_the_probed_files_or_else_neither)
{
    SCOPED(subject) struct subject inside = {0};
    SCOPED(subject) struct subject outside = {0};

    open_subject(&inside, "calls-", "gcc-O2", "serve");
    open_subject(&outside, "calls-", "gcc-O2", "_start");

    struct type_source *near = inside.scope.own_types, *far = outside.scope.own_types;
    assert_int_equal(near->find_type(near, TAG_STRUCT, "private", NULL)->size, sizeof(int));
    assert_non_null(strstr(far->find_type(far, TAG_STRUCT, "private", NULL)->name, "several"));
}

TEST(finds_inherited_members_as_cxx_does)
{
    FOR_EACH_VARIANT(variant)
    {
        SCOPED(subject) struct subject subject = {0};
        struct member member;

        open_subject(&subject, "classes-", *variant, "method");
        const struct type *basket = bound(&subject, "this")->type->target;
        assert_int_equal(member_of(basket, "right").bit_offset, 3 * 64);
        assert_int_equal(member_of(basket, "hidden").bit_offset, 5 * 64);
        assert_false(basket->source->find_member(basket->source, basket, "both", &member, NULL));
        assert_false(basket->source->find_member(basket->source, basket, "shared", &member, NULL));
        assert_string_equal(bound(&subject, "other")->type->target->name, "struct Left");
    }
}

static void explore(const struct subject *subject)
{
    struct type_source *types = subject->scope.own_types;
    struct suggestion near = {.wanted = "nothing"};

    VECTOR_FOR_EACH (binding, &subject->scope.bindings) {
        const struct type *type = binding->type->target ?: binding->type;

        assert_true(binding->place.kind != PLACE_NOWHERE || binding->place.why);
        if (type->kind == TYPE_RECORD)
            assert_false(
                type->source->find_member(type->source, type, near.wanted, &(struct member){0}, &near));
    }
    if (types)
        assert_null(types->find_type(types, TAG_STRUCT, near.wanted, &near));
}

TEST(survives_damaged_dwarf)
{
    uint64_t seed = 1;

    FOR_EACH_VARIANT(variant)
    {
        SCOPED(subject) struct subject subject = {0};
        GElf_Shdr info;

        open_subject(&subject, "calls-", *variant, "awkward");
        AUTO(object) struct object *original = TAKE(subject.module.object);
        const struct bytes image = object_range(original, 0, (uint64_t)original->status.st_size);
        AUTO_FREE uint8_t *copy = malloc(image.size);

        assert_non_null(object_section_named(original, ".debug_info", &info));
        for (size_t round = 0; copy && round < 300; round++) {
            memcpy(copy, image.data, image.size);
            for (size_t i = 0; i < 4; i++)
                copy[info.sh_offset + next_random(&seed) % info.sh_size] = (uint8_t)next_random(&seed);
            user_types_deinit(&subject.types);
            locator_forget(subject.types.locator, &subject.module);
            object_free(subject.module.object);
            assert_ok(
                object_from_bytes((struct bytes){.data = copy, .size = image.size}, &subject.module.object));
            look_at(&subject, subject.site.function_start + round % 2 * subject.size / 2, false);
            explore(&subject);
        }
    }
}

RUN_TESTS(T(survives_damaged_dwarf), T(finds_parameters_in_registers_and_on_the_stack_at_entry),
          T(finds_parameters_that_follow_floats_structs_and_a_hidden_result),
          T(gives_what_was_passed_though_the_first_statement_changes_it),
          T(follows_a_clone_that_has_lost_parameters),
          T(finds_the_parameters_of_methods_and_objects_passed_by_address),
          T(finds_go_parameters_and_leaves_out_results), T(is_right_or_refuses_at_every_instruction),
          T(refuses_a_floating_point_register),
          T(a_return_probe_has_the_entrys_parameters_and_an_unsigned_result_that_can_be_followed),
          T(lays_out_members_as_the_compiler_does), T(finds_types_and_constants_by_name_or_suggests_one),
          T(a_name_that_two_files_use_means_the_probed_files_or_else_neither),
          T(finds_inherited_members_as_cxx_does))
