/* The probe language: parsed, compiled, run by the interpreter that BPF uses, and formatted. */
#include "targets.h"
#include "tests/unit/probe_types.h"

static bool try_probe(const char *text, bool is_return)
{
    /* Whatever a probe reads, it finds no pointer that differs from one run to the next. */
    static const struct request request = {.id = 7, .method = "GET", .negative = -300};
    static const struct task_struct task = {.pid = 42, .comm = "worker"};
    SCOPED(machine)
    struct machine machine = {
        .scope = {.kernel_types = probe_types_new(), .is_return = is_return, .takes_signature = true},
        .options = {.byte_lists = is_return},
        .kernel = {(const uint8_t *)&task, sizeof(task)},
    };

    machine_bind(&machine, "arg1", type_builtin("u64"), (uintptr_t)&request);
    machine_bind(&machine, "arg2", type_builtin("u64"), UINT64_C(1) << 63);
    machine_bind(&machine, "arg3", type_builtin("u64"), (uintptr_t)"\033[2J\xff");
    machine_bind(&machine, "ctx->dx", type_builtin("int"), UINT64_MAX);
    machine_bind_pointer(&machine, "r", "request", &request);
    require_ok(scope_bind_result(&machine.scope, place_of_input(INPUT_RESULT), SPACE_USER));

    AUTO(error) struct error *error = machine_try(&machine, text);
    if (error && error->excerpt)
        require_printable(error->excerpt, strlen(error->excerpt));
    return !error;
}

bool fuzz_probe(struct bytes input)
{
    AUTO_FREE char *text = string_from(input);
    AUTO(probe) struct probe *pattern = NULL;

    error_free(probe_parse(text, (struct parse_options){.is_pattern = true}, &pattern));
    return try_probe(text, text[0] == 'r');
}
