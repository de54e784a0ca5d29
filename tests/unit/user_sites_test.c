/* Where in a file a probe goes, and where it must not. */
#include <dlfcn.h>
#include <inttypes.h>

#include "site_support.h"

#define APP SITES "/app-rpath"
#define INNER SITES "/near/libinner.so.1"
#define OUTER SITES "/near/libouter.so.1"
#define GO FIXTURES "/go/plain"

static uint64_t number_from(FILE *pipe)
{
    AUTO(pipe) FILE *owned = pipe;
    char line[32];

    assert_non_null(fgets(line, sizeof(line), owned));
    return strtoull(line, NULL, 16);
}

TEST(a_function_has_the_address_and_file_offset_that_binutils_give)
{
    SCOPED(finding) struct finding finding = {0};
    const struct user_site site = finding_one(&finding, "p:" FIXTURES "/chain-no-pie:main");

    assert_int_equal(site.elf_address, nm_address(FIXTURES "/chain-no-pie", "main", 0));
    assert_int_equal(
        site.file_offset,
        number_from(oracle("objdump -dF %s | sed -n 's/.* <main> (File Offset: \\(.*\\)):$/\\1/p'",
                           FIXTURES "/chain-no-pie")));
    assert_true(site.is_at_entry);
}

static void assert_namesakes(struct finding *finding, const char *text)
{
    assert_ok(finding_try(finding, text));
    assert_int_equal(finding->sites.count, 2);
    for (int i = 0; i < 2; i++)
        assert_int_equal(finding->sites.items[i].elf_address, nm_address(APP, "namesake", i));
}

TEST(every_static_function_of_a_name_is_found_in_each_kind_of_table)
{
    SCOPED(finding) struct finding plain = {0};
    SCOPED(finding)
    struct finding supplied = {.options.supplied = {(const char *[]){SITES "/app.debug"}, 1, 1}};

    assert_namesakes(&plain, "p:" APP ":namesake");
    assert_namesakes(&plain, "p:" SITES "/app.mini:namesake");
    assert_namesakes(&supplied, "p:" SITES "/app.stripped:namesake");
    assert_fails_with(finding_try(&plain, "p:" SITES "/app.stripped:namesake"), "--symbols");
}

TEST(an_installed_debug_file_is_read_without_its_dwarf)
{
    SCOPED(finding) struct finding finding = {0};
    const struct module *libc = finding_one(&finding, "c:_int_malloc").module;
    const struct object *file;

    for (size_t i = 0; (file = locator_local_file(finding.locator, libc, i)); i++)
        assert_null(
            map_get(&file->cache->sections, elf_ndxscn(object_section_named(file, ".debug_info", NULL))));
}

TEST(every_version_of_a_symbol_is_found_once)
{
    SCOPED(finding) struct finding finding = {0};

    assert_ok(finding_try(&finding, "p:" INNER ":versioned"));
    assert_int_equal(finding.sites.count, 2);
    assert_int_equal(finding.sites.items[0].elf_address, nm_address(INNER, "versioned_old", 0));
    assert_int_equal(finding.sites.items[1].elf_address, nm_address(INNER, "versioned_new", 0));
    assert_ok(finding_try(&finding, "p:" INNER ":versioned*"));
    assert_int_equal(finding.sites.count, 2);
    assert_string_equal(finding.sites.items[1].name, "versioned");
}

TEST(a_missing_function_gets_a_caret_and_advice)
{
    SCOPED(finding) struct finding finding = {0};
    struct error *error = finding_try(&finding, "p:c:mallco");

    assert_non_null(strstr(error->excerpt, "p:c:mallco\n        ^~~~~~\n"));
    assert_fails_with(error, "did you mean malloc?");
    assert_fails_with(finding_try(&finding, "p:" APP ":outer"), "libouter.so.1:outer");
    assert_fails_with(finding_try(&finding, "p:c:environ"), "is a variable");
    assert_fails_with(finding_try(&finding, "u:pthread:libpthread:pthread_create"), "p:c:pthread_create");
    assert_ok(finding_try(&finding, "p:c:no_such_*"));
    assert_int_equal(finding.sites.count, 0);
}

TEST(an_ifunc_of_libc_leads_where_the_loader_sends_calls)
{
    SCOPED(finding) struct finding finding = {0};
    void *libc = dlopen(libc_path(), RTLD_LAZY);
    const void *implementation = dlsym(libc, "strlen");
    Dl_info info;

    assert_true(dladdr(implementation, &info));
    assert_int_equal(finding_one(&finding, "c:strlen").function_start,
                     (uintptr_t)implementation - (uintptr_t)info.dli_fbase);
    dlclose(libc);
}

TEST(a_resolver_never_runs_as_root)
{
    SCOPED(finding) struct finding finding = {0};

    assert_int_equal(finding_one(&finding, "p:" INNER ":by_user").elf_address,
                     nm_address(INNER, "for_others", 0));
    assert_int_equal(finding_one(&finding, "p:" SITES "/app-static:by_user").elf_address,
                     nm_address(SITES "/app-static", "for_others", 0));
}

TEST(a_static_program_resolves_its_ifuncs_as_under_gdb)
{
    SCOPED(finding) struct finding finding = {0};
    const char *program = FIXTURES "/chain-static";
    const uint64_t expected =
        number_from(oracle("gdb -nx -batch -ex 'break main' -ex run -ex 'p/x ((long (*)(void))%#" PRIx64
                           ")()' %s 2>&1 | sed -n 's/^$1 = //p'",
                           nm_address(program, "strlen", 0), program));

    assert_int_equal(finding_one(&finding, "p:" FIXTURES "/chain-static:strlen").function_start, expected);
}

TEST(a_running_process_tells_what_its_resolver_chose)
{
    SCOPED(finding) struct finding finding = {0};

    finding_start(&finding, "exec " APP);
    assert_int_equal(finding_one(&finding, "app-rpath:by_user").elf_address,
                     nm_address(APP, getuid() ? "for_others" : "for_root", 0));
}

TEST(a_resolver_that_hangs_is_given_up)
{
    SCOPED(finding) struct finding finding = {0};

    assert_fails_with(finding_try(&finding, "p:" INNER ":undecided"), "gave no answer");
}

static void assert_sold(struct finding *finding, const char *text, size_t count, uint16_t semaphore)
{
    assert_ok(finding_try(finding, text));
    assert_int_equal(finding->sites.count, count);
    VECTOR_FOR_EACH (site, &finding->sites) {
        uint16_t value;
        uint8_t opcode;

        assert_true(file_read_at(site->module->object->fd, &opcode, 1, site->file_offset));
        assert_true(file_read_at(site->module->object->fd, &value, 2, site->semaphore_file_offset));
        assert_int_equal(opcode, 0x90);
        assert_int_equal(value, semaphore);
    }
}

TEST(usdt_probes_lie_on_their_nops_and_have_their_semaphores)
{
    SCOPED(finding) struct finding finding = {0};

    assert_sold(&finding, "u:" OUTER ":shop:sold", 2, 0x1111);
    assert_sold(&finding, "u:" SITES "/moved.so:shop:sold", 2, 0x1111);
    assert_sold(&finding, "u:" OUTER ":stall:s*", 1, 0x2222);
    assert_string_equal(finding.sites.items[0].arguments, "-4@$7");
    assert_ok(finding_try(&finding, "u:" OUTER ":sold"));
    assert_int_equal(finding.sites.count, 3);
    assert_fails_with(finding_try(&finding, "u:" OUTER ":sould"), "did you mean sold?");
    assert_fails_with(finding_try(&finding, "u:" OUTER ":mall:sold"), "did you mean shop:sold?");
}

TEST(an_offset_must_start_an_instruction_of_the_function)
{
    SCOPED(finding) struct finding finding = {0};
    const struct user_site site = finding_one(&finding, "p:" OUTER ":measured+9");

    assert_int_equal(site.elf_address, nm_address(OUTER, "measured", 0) + 9);
    assert_false(site.is_at_entry);
    assert_fails_with(finding_try(&finding, "p:" OUTER ":measured+1"), "not at an instruction boundary");
    assert_fails_with(finding_try(&finding, "p:" OUTER ":measured+8"), "not at an instruction boundary");
    assert_fails_with(finding_try(&finding, "p:" OUTER ":measured+10"), "outside the function");
}

TEST(no_probe_goes_on_a_vector_instruction)
{
    SCOPED(finding) struct finding finding = {0};

    assert_fails_with(finding_try(&finding, "p:" OUTER ":measured+5"), "vector instruction");
    assert_int_equal(finding_one(&finding, "p:" OUTER ":vector_first").elf_address,
                     nm_address(OUTER, "vector_first", 0) + 4);
}

TEST(a_return_probe_is_refused_where_the_return_address_matters)
{
    SCOPED(finding) struct finding finding = {0};

    assert_fails_with(finding_try(&finding, "r:c:_setjmp"), "saves its return address");
    assert_fails_with(finding_try(&finding, "r:c:dlopen"), "who called it");
    assert_fails_with(finding_try(&finding, "r:" APP ":_start"), "not entered by a call");
    assert_fails_with(finding_try(&finding, "r:" GO "-stripped:runtime.memmove"), "Go code");
    assert_fails_with(finding_try(&finding, "r:" GO ":runtime.memmov*"), "Go code");
    assert_false(finding_one(&finding, "r:" FIXTURES "/go/cgo:c_outer").is_go);
    assert_string_equal(finding_one(&finding, "r:c:dlo*").name, "dlopen_doit");
}

TEST(a_go_probe_goes_after_the_stack_check)
{
    SCOPED(finding) struct finding finding = {0};
    const struct user_site site = finding_one(&finding, "p:" GO "-bare:main.main");

    assert_true(site.is_go && site.go_uses_registers && site.is_at_entry);
    assert_int_equal(site.function_start, nm_address(GO, "main.main", 0));
    assert_int_equal(site.elf_address,
                     number_from(oracle("objdump --disassemble=main.main --no-show-raw-insn %s | awk 'last "
                                        "== \"jbe\" && !n++ { print $1 } { last = $2 }'",
                                        GO)));
}

TEST(go_wrappers_are_passed_over)
{
    SCOPED(finding) struct finding finding = {0};

    assert_int_equal(finding_one(&finding, "p:" GO "-stripped:runtime.newproc").function_start,
                     nm_address(GO, "runtime.newproc", 0));

    const struct user_site assembly = finding_one(&finding, "p:" GO "-stripped:runtime.asmcgocall");
    assert_int_equal(assembly.function_start, nm_address(GO, "runtime.asmcgocall.abi0", 0));
    assert_false(assembly.go_uses_registers);
}

RUN_TESTS(T(a_function_has_the_address_and_file_offset_that_binutils_give),
          T(every_static_function_of_a_name_is_found_in_each_kind_of_table),
          T(an_installed_debug_file_is_read_without_its_dwarf), T(every_version_of_a_symbol_is_found_once),
          T(a_missing_function_gets_a_caret_and_advice),
          T(an_ifunc_of_libc_leads_where_the_loader_sends_calls), T(a_resolver_never_runs_as_root),
          T(a_static_program_resolves_its_ifuncs_as_under_gdb),
          T(a_running_process_tells_what_its_resolver_chose), T(a_resolver_that_hangs_is_given_up),
          T(usdt_probes_lie_on_their_nops_and_have_their_semaphores),
          T(an_offset_must_start_an_instruction_of_the_function), T(no_probe_goes_on_a_vector_instruction),
          T(a_return_probe_is_refused_where_the_return_address_matters),
          T(a_go_probe_goes_after_the_stack_check), T(go_wrappers_are_passed_over))
