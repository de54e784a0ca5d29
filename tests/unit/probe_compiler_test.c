/* What a probe can name and read, and what it is told when it cannot. */
#include <sys/mman.h>

#include "probe_types.h"

static const struct request second = {.id = -8, .path = "/a/rather/long/path"};
static const struct request first = {
    .id = 7,
    .method = {'P', 'O', 'S', 'T'},
    .after_method = '!',
    .negative = -300,
    .huge = -(1L << 45),
    .path = "/index",
    .next = (struct request *)&second,
    .corners = {[2] = {-5, 200}},
};
static const struct task_struct task = {.pid = 42, .comm = "worker"};

#define EXPECT(probe, message) assert_string_equal(machine_run(&machine, probe), message)
#define MACHINE(is_return) SCOPED(machine) struct machine machine = new_machine(is_return)

/* As in f(struct request *r, int count, const char *path). */
static struct machine new_machine(bool is_return)
{
    struct machine machine = {
        .scope = {.kernel_types = probe_types_new(), .is_return = is_return, .takes_signature = true},
        .kernel = {(const uint8_t *)&task, sizeof(task)},
    };

    machine_bind(&machine, "arg1", type_builtin("u64"), (uintptr_t)&first);
    machine_bind(&machine, "arg2", type_builtin("u64"), 0xbad00000fffffffe);
    machine_bind(&machine, "arg3", type_builtin("u64"), (uintptr_t)second.path);
    machine_bind(&machine, "ctx->dx", type_builtin("u64"), 0xd);
    machine_bind(&machine, "gone", type_builtin("int"), 0)->place = place_nowhere("it was optimized out");
    machine_bind_pointer(&machine, "r", "request", &first);
    return machine;
}

static const struct type *record_type(struct machine *machine, const char *tag)
{
    struct type_source *types = machine->scope.kernel_types;

    return types->find_type(types, TAG_STRUCT, tag, &(struct suggestion){.wanted = tag});
}

TEST(members_are_read_through_pointers_arrays_and_casts)
{
    MACHINE(false);

    EXPECT("f \"%d %ld %s\", r->id, r->next->id, (*r).next[0].path", "7 -8 /a/rather/long/path");
    EXPECT("f \"%d %d %c\", r->corners[2].x, 2[r->corners].y, r->path[1]", "-5 200 i");
    EXPECT("f \"%ld %ld\", r->negative, r->huge", "-300 -35184372088832");
    EXPECT("f \"%d %d %d\", *(int *)arg1, ((request_t *)arg1)->id, *&r->id", "7 7 7");
    EXPECT("f \"%d %d\", r == arg1, (void *)r + 4 == r->method", "1 1");
    EXPECT("f \"%s\", r->id ? r->path : NULL", "/index");
}

TEST(sizes_and_offsets_are_the_c_compilers)
{
    MACHINE(false);
    char expected[64];

    snprintf(expected, sizeof(expected), "%zu %zu %zu %zu %zu", sizeof(first), sizeof(first),
             sizeof(first.corners), sizeof(first), offsetof(struct request, corners[1].y));
    EXPECT("f \"%d %d %d %d %d\", sizeof(struct request), sizeof(request_t), sizeof r->corners,"
           "sizeof *r->next->next->next, &((struct request *)0)->corners[1].y",
           expected);
}

TEST(a_string_ends_with_its_array)
{
    MACHINE(false);

    EXPECT("f \"%s %.3s\", r->method, &r->method[2]", "POST ST!");
}

TEST(a_predicate_keeps_or_rejects_the_event)
{
    MACHINE(false);

    EXPECT("f (r->id == STATE_DONE && (int)arg2 == STATE_FAILED) \"kept\"", "kept");
    EXPECT("f (arg2 < 0) \"kept\"", "rejected");
    EXPECT("f (1L << 32) \"kept\"", "kept");
}

TEST(a_fault_spoils_only_its_own_value)
{
    MACHINE(false);

    EXPECT("f \"%d %d %d\", r->next->next->id + 1, r->id, 1 / (r->id - 7)",
           "<null pointer> 7 <division by zero>");
    EXPECT("f \"%s %s %s\", NULL + 0L, arg2, r->path", "<null pointer> <unreadable memory> /index");
    EXPECT("f \"%d %d\", *(int *)arg2, 5 % 0", "<unreadable memory> <division by zero>");
    EXPECT("f (r->next->next->id == 0) \"kept\"", "<null pointer in the predicate>");
}

TEST(what_is_short_circuited_cannot_fault)
{
    MACHINE(false);

    EXPECT("f (r->next->next && r->next->next->id) \"kept\"", "rejected");
    EXPECT("f \"%d %d %d\", 5 || 1 / 0, 1 ? 2 : 1 / 0, 0 ? 1 / 0 : 3", "1 2 3");
}

TEST(strcmp_matches_a_prefix_of_any_length)
{
    MACHINE(false);
    char probe[64];

    for (int length = 1; length <= (int)strlen(second.path); length++) {
        const int end =
            snprintf(probe, sizeof(probe), "f \"%%d\", STRCMP(\"%.*s\", arg3)", length, second.path);

        EXPECT(probe, "1");
        for (char *next = strchr(probe, '/'); next < probe + end - strlen("\", arg3)"); next++) {
            *next ^= 1;
            EXPECT(probe, "0");
            *next ^= 1;
        }
    }
    EXPECT("f \"%d%d\", STRCMP(\"/index\\0\", r->path), STRCMP(\"/ind\\0\", r->path)", "10");
    machine.options.byte_lists = true;
    EXPECT("f \"%d%d\", STRCMP(\"{7, 0x00, 0, 0}\", r), STRCMP(\"{7, 0, 0, 1}\", r)", "10");
    assert_blames(machine_try(&machine, "f (STRCMP(\"{256}\", r))"), "\"{256}\"", "list of bytes");
}

TEST(strcmp_reads_no_further_than_a_difference_at_the_end_of_a_page)
{
    MACHINE(false);
    const size_t page = ARCH_PAGE_SIZE;
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_int_equal(mprotect(pages + page, page, PROT_NONE), 0);
    machine_bind(&machine, "s", type_builtin("u64"), (uintptr_t)memcpy(pages + page - 3, "ab", 3));
    EXPECT("f \"%d %d %d\", STRCMP(\"ab\", s), STRCMP(\"abcdefghijk\", s), STRCMP(\"ab\\0c\", s)",
           "1 0 <unreadable memory>");
    munmap(pages, 2 * page);
}

TEST(a_signature_names_and_types_the_arguments)
{
    MACHINE(false);

    EXPECT("f(struct request *q, int r, char s[]) \"%d %ld %c %lx\", q->id, r, s[1], arg2",
           "7 -2 a bad00000fffffffe");
    EXPECT("f(FILE *unused, double ratio, unsigned char n) \"%d\", n", "254");
}

TEST(variables_describe_the_current_task)
{
    MACHINE(false);

    EXPECT("f \"%d %d %d %d %d\", $pid, $tgid, $uid, $gid, $cpu", "100 101 102 103 104");
    EXPECT("f \"%d %s %x\", $task->pid, $task->comm, ctx->dx", "42 worker d");
}

TEST(a_pointer_that_the_program_chose_does_not_read_the_kernel)
{
    MACHINE(false);

    machine_bind(&machine, "chosen", type_builtin("u64"), (uintptr_t)&task);
    machine_bind(&machine, "trusted", type_builtin("u64"), (uintptr_t)&task)->pointees = SPACE_ANY;
    EXPECT("f \"%d\", *(int *)trusted", "42");
    EXPECT("f \"%d\", *(int *)trusted@user", "<unreadable memory>");
    EXPECT("f \"%d\", *(int *)(0 + chosen)", "<unreadable memory>");
    EXPECT("f \"%s\", (0 ? $task : chosen)->comm", "<unreadable memory>");
    EXPECT("f \"%d\", STRCMP(\"w\", chosen + 4)", "<unreadable memory>");
}

TEST(a_parameter_named_ctx_keeps_its_members)
{
    MACHINE(false);

    machine_bind_pointer(&machine, "ctx", "request", &first);
    EXPECT("f \"%d %x\", ctx->id, ctx->dx", "7 d");
}

TEST(the_kernels_socket_macros_are_members)
{
    MACHINE(false);
    const struct sock sock = {.common.skc_dport = 13568};

    machine_bind_pointer(&machine, "sk", "sock", &sock);
    EXPECT("f \"%d\", sk->sk_dport", "13568");
}

TEST(values_are_found_in_every_kind_of_place)
{
    MACHINE(false);
    static const struct {
        uint16_t offset, length;
        char text[4];
    } record = {4, 4, "sda"};

    machine.inputs[INPUT_RECORD] = (uintptr_t)&record;
    struct binding *binding = machine_bind(&machine, "args->disk", type_builtin("u64"), 0);
    binding->place = place_in_memory(INPUT_RECORD, 0, SPACE_ANY);
    binding->place.kind = PLACE_DATA_LOC;

    binding = machine_bind(&machine, "indexed", type_builtin("short"), 2);
    binding->place = place_in_memory(0, offsetof(struct request, corners), SPACE_USER);
    binding->place.terms[1].input = machine.input_count - 1;
    binding->place.terms[1].scale = sizeof(struct point);

    machine_bind(&machine, "fixed", type_builtin("int"), 0)->place = (struct place){.constant = -9};
    machine_bind(&machine, "packed", record_type(&machine, "point"), 0xbadbad00c8fffb);
    EXPECT("f \"%s %d %ld %d %d\", args->disk, indexed, fixed, packed.x, packed.y", "sda -5 -9 -5 200");
}

static struct point on_stack;

static void overwrite_argument(void)
{
    on_stack = (struct point){0};
}

TEST(a_return_probe_sees_the_arguments_as_they_were_passed)
{
    MACHINE(true);

    on_stack = (struct point){-5, 200};
    machine.function = overwrite_argument;
    machine.latency = 1234;
    machine.inputs[INPUT_RESULT] = 3;
    assert_ok(scope_bind_result(&machine.scope, place_of_input(INPUT_RESULT), SPACE_USER));
    machine_bind(&machine, "p", record_type(&machine, "point"), (uintptr_t)&on_stack)->place.kind =
        PLACE_MEMORY;
    EXPECT("r::f \"%d %d %d %d %d\", retval, r->id, p.x, p.y, (&p)->y", "3 7 -5 200 0");
    EXPECT("r::f ($latency > 1000) \"%lu\", $latency", "1234");
    machine.misses_entry = true;
    EXPECT("r::f \"%d %d %d\", retval, arg2, $latency", "3 <entry not seen> <entry not seen>");
}

TEST(the_entry_is_probed_only_for_what_is_used)
{
    MACHINE(true);
    struct compiled compiled = {0};

    assert_ok(machine_compile(&machine, "r::f \"%d\", $pid + sizeof(arg1) + sizeof($latency)", &compiled));
    assert_false(compiled.needs_entry);
    compiled_deinit(&compiled);
    for (char name[] = "a"; *name <= 'i'; ++*name)
        machine_bind(&machine, name, type_builtin("int"), 1);
    EXPECT("r::f \"%d\", a + b + c + d + e + f + g + h + a", "9");
    assert_blames(machine_try(&machine, "r::f \"%d\", a + b + c + d + e + f + g + h + i"), "i", "at most 8");
}

TEST(a_mistake_is_marked_and_a_near_name_is_offered)
{
    static const char *const cases[][3] = {
        {"f (agr1)", "agr1", "did you mean arg1?"},
        {"f(int count) (cuont)", "cuont", "did you mean count?"},
        {"f (pid == 1)", "pid", "did you mean $pid?"},
        {"f ($tgdi)", "$tgdi", "did you mean $tgid?"},
        {"f (STATE_DOEN)", "STATE_DOEN", "did you mean STATE_DONE?"},
        {"f (O_RDONLY)", "O_RDONLY", "a macro must be written as its value"},
        {"f (r->next->paht)", "paht", "struct request has no member paht; did you mean path?"},
        {"f (ctx->rdx)", "rdx", "did you mean dx?"},
        {"f (args->fd)", "args", "for tracepoints"},
        {"f ((struct reqest *)arg1)", "struct reqest", "did you mean request?"},
        {"f (((struct opaque *)arg1)->id)", "id", "not in the debug information"},
        {"f ((struct opaque *)arg1 + 1)", "(struct opaque *)arg1", "size of struct opaque is not known"},
        {"f (gone)", "gone", "cannot use gone: it was optimized out"},
        {"f ($latency)", "$latency", "only a return probe"},
        {"f (r.id)", "r", "did you mean ->id?"},
        {"f (r->corners[0]->x)", "r->corners[0]", "did you mean .x?"},
        {"f (arg1->id)", "arg1", "cast it to a pointer type"},
        {"f (*r)", "*r", "name one of its members"},
        {"f (r->ratio)", "r->ratio", "of type double"},
        {"f (r & 7)", "&", "cast it to u64"},
        {"f (r - r->path)", "-", "different types"},
        {"f (&r->low)", "r->low", "a bit-field has no address"},
        {"f (&arg1)", "arg1", "not in memory"},
        {"f ((struct point)arg1)", "struct point", "a cast is to an integer or a pointer"},
        {"f \"%s\", r->id", "r->id", "a string takes a pointer or an array"},
        {"f(struct point p, int n)", "struct point", "cannot tell where"},
        {"f(int a, int b, int c, int d) (d)", "d", "would be arg4"},
    };
    MACHINE(false);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_blames(machine_try(&machine, cases[i][0]), cases[i][1], cases[i][2]);
}

TEST(a_probe_too_big_for_the_interpreter_is_refused)
{
    MACHINE(false);
    SCOPED(text) struct text deep = {0};
    SCOPED(text) struct text lengthy = {0};

    text_append(&deep, "f \"%d\", ");
    for (int i = 0; i < 10; i++)
        text_append(&deep, "1|1^1&1==1<1<<1+1*(");
    text_append(&deep, "1))))))))))");
    assert_fails_with(machine_try(&machine, text_string(&deep)), "simplify the expression");
    text_printf(&lengthy, "f (STRCMP(\"%3000d\", arg1))", 0);
    assert_fails_with(machine_try(&machine, text_string(&lengthy)), "at most 1024 steps");
}

TEST(a_damaged_probe_runs_or_is_refused_with_a_caret)
{
    static const char whole[] =
        "p:c:f+1(struct request *q, int n)(STRCMP(\"/i\", q->path) || !n) \"%-5s %#lx %d\", "
        "q->method, n ? &q->corners[1].x - (short *)arg1@user : sizeof(*r), $task->pid % '\\3'";
    MACHINE(true);
    uint64_t seed = 1;
    size_t accepted = 0;

    for (int i = 0; i < 20000; i++) {
        char text[sizeof(whole)];

        memcpy(text, whole, sizeof(whole));
        for (int changes = 0; changes <= i % 3; changes++) {
            const size_t to = next_random(&seed) % strlen(whole), from = next_random(&seed) % sizeof(whole);
            const size_t size = 1 + next_random(&seed) % 6;

            memcpy(text + to, whole + from, MIN(size, MIN(sizeof(whole) - 1 - to, sizeof(whole) - from)));
        }

        AUTO(error) struct error *error = machine_try(&machine, text);
        assert_true(!error || (error->excerpt && strchr(error->excerpt, '^')));
        accepted += !error;
    }
    assert_in_range(accepted, 200, 19000);
}

TEST(a_listing_shows_each_instruction)
{
    MACHINE(false);
    SCOPED(compiled) struct compiled compiled = {0};
    SCOPED(text) struct text listing = {0};

    assert_ok(machine_compile(&machine, "f (arg2 > 16)", &compiled));
    bytecode_describe(&compiled.main, &listing);
    assert_string_equal(text_string(&listing), "    0  r0 = input 1\n"
                                               "    1  r1 = 0x10\n"
                                               "    2  r0 = r1 < r0\n"
                                               "    3  unless r0 reject\n");
}

RUN_TESTS(T(members_are_read_through_pointers_arrays_and_casts), T(sizes_and_offsets_are_the_c_compilers),
          T(a_string_ends_with_its_array), T(a_predicate_keeps_or_rejects_the_event),
          T(a_fault_spoils_only_its_own_value), T(what_is_short_circuited_cannot_fault),
          T(strcmp_matches_a_prefix_of_any_length),
          T(strcmp_reads_no_further_than_a_difference_at_the_end_of_a_page),
          T(a_signature_names_and_types_the_arguments), T(variables_describe_the_current_task),
          T(a_pointer_that_the_program_chose_does_not_read_the_kernel),
          T(a_parameter_named_ctx_keeps_its_members), T(the_kernels_socket_macros_are_members),
          T(values_are_found_in_every_kind_of_place),
          T(a_return_probe_sees_the_arguments_as_they_were_passed),
          T(the_entry_is_probed_only_for_what_is_used), T(a_mistake_is_marked_and_a_near_name_is_offered),
          T(a_probe_too_big_for_the_interpreter_is_refused),
          T(a_damaged_probe_runs_or_is_refused_with_a_caret), T(a_listing_shows_each_instruction))
