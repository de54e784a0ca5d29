/* The scopes of kernel functions, tracepoints and USDT probes. The BTF is a small one that is made here. */
#include "support.h"

#include <bpf/btf.h>
#include <sys/user.h>

#include "probe/compile/site_scopes.h"
#include "probe/types/btf_types.h"

static char directory[] = "/tmp/probe_scope_test.XXXXXX";

static void write_btf(const struct btf *btf, const char *name)
{
    char path[64];
    uint32_t size;
    const void *bytes = btf__raw_data(btf, &size);

    snprintf(path, sizeof(path), "%s/%s", directory, name);
    FILE *file = fopen(path, "w");
    assert_true(file && fwrite(bytes, size, 1, file) == 1 && !fclose(file));
}

static void add_function(struct btf *btf, const char *name, int result, const char *first_name, int first,
                         int second)
{
    const int prototype = btf__add_func_proto(btf, result);

    btf__add_func_param(btf, first_name, first);
    btf__add_func_param(btf, "count", second);
    assert_true(btf__add_func(btf, name, BTF_FUNC_STATIC, prototype) > 0);
}

static int make_kernel(void **state __attribute__((unused)))
{
    struct btf *btf = btf__new_empty();
    const int number = btf__add_int(btf, "long int", 8, BTF_INT_SIGNED);

    const int pair = btf__add_struct(btf, "pair", 16);
    btf__add_field(btf, "left", number, 0, 0);
    btf__add_field(btf, "right", number, 64, 0);

    const int file = btf__add_struct(btf, "file", 24);
    btf__add_field(btf, "flags", number, 3, 5);
    btf__add_field(btf, NULL, pair, 64, 0);
    btf__add_enum(btf, "state", 4);
    btf__add_enum_value(btf, "RUNNING", 7);

    const int pointer = btf__add_ptr(btf, btf__add_const(btf, file));
    add_function(btf, "open_file", pointer, "file", pointer, number);
    add_function(btf, "takes_pair", 0, "pair", pair, number);
    add_function(btf, "twin", 0, "one", number, number);
    add_function(btf, "twin", 0, "other", pair, number);
    assert_non_null(mkdtemp(directory));
    write_btf(btf, "vmlinux");

    struct btf *module = btf__new_empty_split(btf);
    add_function(module, "in_module", 0, "file", pointer, number);
    write_btf(module, "driver");
    btf__free(module);
    btf__free(btf);
    return 0;
}

static int remove_kernel(void **state __attribute__((unused)))
{
    return pclose(oracle("rm -r %s", directory));
}

struct site {
    struct scope scope;
    struct type_source *kernel;
};

static struct site new_site(bool is_return)
{
    struct type_source *kernel = btf_types_new_in(directory);

    return (struct site){.scope = {.kernel_types = kernel, .is_return = is_return}, .kernel = kernel};
}

static void site_deinit(struct site *site)
{
    scope_deinit(&site->scope);
    site->kernel->free(site->kernel);
}

static const struct binding *bound(const struct site *site, const char *name)
{
    VECTOR_FOR_EACH (binding, &site->scope.bindings)
        if (!strcmp(binding->name, name))
            return binding;
    fail_msg("%s is not bound", name);
    abort();
}

static void expect_place(const struct site *site, const char *name, struct place expected)
{
    if (!place_equals(&bound(site, name)->place, &expected))
        fail_msg("%s is in the wrong place", name);
}

static void expect_refusal(const struct site *site, const char *name, const char *part_of_reason)
{
    assert_int_equal(bound(site, name)->place.kind, PLACE_NOWHERE);
    assert_non_null(strstr(bound(site, name)->place.why, part_of_reason));
}

static void expect_type(const struct site *site, const char *name, const char *spelling)
{
    SCOPED(text) struct text text = {0};

    type_describe(bound(site, name)->type, "x", &text);
    assert_string_equal(text_string(&text), spelling);
}

TEST(a_kernel_function_has_typed_parameters_and_a_result_that_can_be_followed)
{
    SCOPED(site) struct site site = new_site(true);
    struct member member;
    int64_t value;

    assert_ok(scope_for_kernel_function(&site.scope, "open_file", HOOK_KPROBE));
    expect_type(&site, "file", "struct file *x");
    expect_type(&site, "retval", "unsigned long x");
    expect_place(&site, "count", place_of_input(INPUT_REGISTER + REGISTER_SI));
    assert_true(bound(&site, "count")->at_entry);

    const struct type *file = bound(&site, "retval")->as_pointer->target;
    assert_true(file->source->find_member(file->source, file, "right", &member, NULL));
    assert_int_equal(member.bit_offset, 128);
    assert_true(file->source->find_member(file->source, file, "flags", &member, NULL));
    assert_true(member.bit_offset == 3 && member.bit_size == 5);
    assert_true(site.kernel->find_constant(site.kernel, "RUNNING", &value, NULL) && value == 7);
    assert_false(btf_source_of(site.kernel)->index.tried_modules);
}

TEST(a_struct_that_is_passed_by_value_takes_two_registers_or_slots)
{
    SCOPED(site) struct site kprobe = new_site(false);
    SCOPED(site) struct site fentry = new_site(false);

    assert_ok(scope_for_kernel_function(&kprobe.scope, "takes_pair", HOOK_KPROBE));
    expect_place(&kprobe, "count", place_of_input(INPUT_REGISTER + REGISTER_DX));
    assert_ok(scope_for_kernel_function(&fentry.scope, "takes_pair", HOOK_FENTRY));
    expect_place(&fentry, "count", place_of_input(INPUT_ARGUMENT + 2));
    expect_refusal(&fentry, "arg4", "fewer");
    expect_refusal(&fentry, "ctx->di", "fentry");
}

TEST(kernel_parameters_are_refused_where_btf_cannot_place_them)
{
    SCOPED(site) struct site twin = new_site(false);
    SCOPED(site) struct site inside = new_site(false);

    assert_ok(scope_for_kernel_function(&twin.scope, "twin", HOOK_KPROBE));
    expect_refusal(&twin, "count", "several");
    assert_ok(scope_for_kernel_function(&inside.scope, "open_file", HOOK_KPROBE_INSIDE));
    expect_refusal(&inside, "file", "first instruction");
}

TEST(finds_a_function_in_a_module)
{
    SCOPED(site) struct site site = new_site(false);
    struct kernel_function function;

    assert_true(btf_types_find_function(site.kernel, "in_module", &function));
    assert_string_equal(function.module, "driver");
    assert_ok(scope_for_kernel_function(&site.scope, "in_module", HOOK_KPROBE));
    expect_type(&site, "file", "struct file *x");
}

TEST(a_system_calls_fourth_argument_is_in_r10)
{
    SCOPED(site) struct site site = new_site(false);

    assert_ok(scope_for_kernel_function(&site.scope, "__x64_sys_openat", HOOK_KPROBE_SYSCALL));
    expect_place(
        &site, "arg4",
        place_in_memory(INPUT_REGISTER + REGISTER_DI, offsetof(struct user_regs_struct, r10), SPACE_ANY));
}

#define FIELD(declaration, offset, size, sign) \
    "\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #sign ";\n"
#define FORMAT(fields) "name: x\nID: 316\nformat:\n" FIELD("int common_pid", 4, 4, 1) "\n" fields

TEST(a_tracepoint_with_plain_fields_needs_no_btf)
{
    SCOPED(site) struct site site = new_site(false);
    SCOPED(tracepoint) struct tracepoint event = {0};

    assert_ok(tracepoint_parse(FORMAT(FIELD("char comm[TASK_COMM_LEN]", 8, 16, 0) FIELD("dev_t dev", 24, 4, 0)
                                          FIELD("__data_loc char[] name", 28, 4, 0)),
                               &event));
    assert_true(event.id == 316 && event.fields.count == 3);
    assert_ok(scope_for_tracepoint(&site.scope, &event));
    expect_type(&site, "args->comm", "char x[16]");
    expect_type(&site, "args->dev", "unsigned int x");
    expect_place(&site, "args->dev", place_in_memory(INPUT_RECORD, 24, SPACE_ANY));
    expect_type(&site, "args->name", "char *x");
    assert_int_equal(bound(&site, "args->name")->place.kind, PLACE_DATA_LOC);
    expect_refusal(&site, "arg1", "args->");
    assert_false(btf_source_of(site.kernel)->index.tried_vmlinux);
}

TEST(a_system_calls_return_has_its_entrys_fields_by_name_and_number)
{
    SCOPED(site) struct site site = new_site(true);
    SCOPED(tracepoint) struct tracepoint enter = {0};
    SCOPED(tracepoint) struct tracepoint leave = {0};

    assert_ok(tracepoint_parse(FORMAT(FIELD("int __syscall_nr", 8, 4, 1) FIELD("int fd", 16, 8, 0)
                                          FIELD("const struct pair * both", 24, 8, 0)),
                               &enter));
    assert_ok(
        tracepoint_parse(FORMAT(FIELD("int __syscall_nr", 8, 4, 1) FIELD("long ret", 16, 8, 1)), &leave));
    assert_ok(scope_for_syscall(&site.scope, &enter, &leave));
    expect_type(&site, "fd", "int x");
    expect_type(&site, "both", "struct pair *x");
    expect_place(&site, "arg2", place_in_memory(INPUT_RECORD, 24, SPACE_ANY));
    assert_true(bound(&site, "both")->at_entry && bound(&site, "both")->pointees == SPACE_USER);
    assert_false(bound(&site, "retval")->at_entry);
    expect_refusal(&site, "arg3", "fewer");
}

TEST(refuses_a_format_that_is_cut_short)
{
    SCOPED(tracepoint) struct tracepoint event = {0};

    assert_fails_with(tracepoint_parse("name: x\n", &event), "no ID");
    assert_fails_with(tracepoint_parse(FORMAT("\tfield:int x;\toffset:8;"), &event), "lacks");
}

TEST(reads_each_form_of_usdt_argument)
{
    SCOPED(site) struct site site = new_site(false);
    AUTO(locator) struct locator *locator = NULL;
    const struct module module = module_for(FIXTURES "/scopes/calls-gcc-O2");
    AUTO(object) struct object *object = module.object;
    AUTO(pipe) FILE *nm = oracle("nm %s | grep ' the_hidden$'", object->path);
    const struct user_site probe = {
        .module = &module,
        .provider = "test",
        .elf_address = 0x1000,
        .arguments =
            "-4@%edi 8@-16(%rbp) -2@$-5 1@4(%rax,%r9,8) 8@8+the_hidden(%rip) 8f@%xmm0 1@%ah 8@gone(%rip)",
    };
    struct place indexed = place_in_memory(INPUT_REGISTER + REGISTER_AX, 4, SPACE_USER);
    char line[128];

    assert_non_null(fgets(line, sizeof(line), nm));
    assert_ok(locator_new(&(struct locator_options){0}, &locator));
    assert_ok(scope_for_user_site(&site.scope, &probe, &(struct user_types){.locator = locator}, false));
    expect_type(&site, "arg1", "int x");
    expect_place(&site, "arg1", place_of_input(INPUT_REGISTER + REGISTER_DI));
    expect_place(&site, "arg2", place_in_memory(INPUT_REGISTER + REGISTER_FP, -16, SPACE_USER));
    expect_place(&site, "arg3", (struct place){.kind = PLACE_VALUE, .constant = -5});
    indexed.terms[1].input = INPUT_REGISTER + REGISTER_R9;
    indexed.terms[1].scale = 8;
    expect_place(&site, "arg4", indexed);
    expect_place(
        &site, "arg5",
        place_in_memory(INPUT_REGISTER + REGISTER_PC, strtol(line, NULL, 16) + 8 - 0x1000, SPACE_USER));
    expect_refusal(&site, "arg6", "floating");
    expect_refusal(&site, "arg7", "cannot be read");
    expect_refusal(&site, "arg8", "stripped");
    expect_refusal(&site, "arg9", "fewer");
    assert_null(site.scope.kernel_types);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        T(a_kernel_function_has_typed_parameters_and_a_result_that_can_be_followed),
        T(a_struct_that_is_passed_by_value_takes_two_registers_or_slots),
        T(kernel_parameters_are_refused_where_btf_cannot_place_them),
        T(finds_a_function_in_a_module),
        T(a_system_calls_fourth_argument_is_in_r10),
        T(a_tracepoint_with_plain_fields_needs_no_btf),
        T(a_system_calls_return_has_its_entrys_fields_by_name_and_number),
        T(refuses_a_format_that_is_cut_short),
        T(reads_each_form_of_usdt_argument),
    };

    return cmocka_run_group_tests(tests, make_kernel, remove_kernel);
}
