#include "probe_machine.h"

#include <inttypes.h>
#include <sys/uio.h>
#include <unistd.h>

#include "probe/message.h"

struct run {
    const struct machine *machine;
    struct vm_state vm;
    struct vm_output output;
    char strings[VM_MAX_VALUES][MACHINE_STRING_SIZE];
};

static bool vm_read(void *context, void *to, __u32 size, __u64 address, enum vm_space space)
{
    const struct bytes kernel = ((struct run *)context)->machine->kernel;
    const struct iovec local = {to, size};
    const struct iovec remote = {(void *)address, size}; /* NOLINT(performance-no-int-to-ptr) */

    if (space == SPACE_USER && address - (uintptr_t)kernel.data < kernel.size)
        return false;
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == size;
}

static bool vm_read_string(void *context, __u32 slot, __u64 address, __u64 array_size, enum vm_space space)
{
    char *string = ((struct run *)context)->strings[slot];

    for (size_t i = 0; i < MACHINE_STRING_SIZE - 1 && (!array_size || i < array_size); i++) {
        if (!vm_read(context, &string[i], 1, address + i, space))
            return false;
        if (!string[i])
            break;
    }
    return true;
}

static __u64 vm_builtin(void *context, enum vm_builtin which)
{
    const struct run *run = context;

    return which == BUILTIN_TASK ? (uintptr_t)run->machine->kernel.data : MACHINE_FIRST_BUILTIN + which;
}

/* The interpreter would wrap an index that is out of range, and so hide the compiler's mistake. */
static size_t checked_index(size_t index, size_t count)
{
    assert_true(index < count);
    return index % count;
}

#define VM_INLINE static inline
#define VM_BOUND checked_index
#define VM_HAS(first, last) true
#include "bpf/probe/interpreter.h"

static void execute(struct run *run, const struct bytecode *code)
{
    assert_true(code->count <= VM_MAX_INSTRUCTIONS);
    memset(run->vm.registers, 0xa5, sizeof(run->vm.registers));
    vm_start(&run->vm, &run->output);
    while (run->vm.next < code->count && !run->vm.rejected) {
        const uint32_t current = run->vm.next;

        vm_step(run, &run->vm, &run->output, &code->items[current]);
        assert_true(run->vm.next > current);
    }
}

static void enter_function(struct run *run, const struct compiled *compiled)
{
    const struct machine *machine = run->machine;

    if (compiled->needs_entry && !machine->misses_entry) {
        execute(run, &compiled->entry);
        run->vm.entry.time = 5000;
        memcpy(run->vm.entry.faults, run->output.faults, sizeof(run->vm.entry.faults));
        memcpy(run->vm.entry.values, run->output.values, sizeof(run->vm.entry.values));
    }
    if (machine->function)
        machine->function();
    run->vm.now = 5000 + machine->latency;
    memset(run->vm.inputs, 0, INPUT_RESULT * sizeof(*run->vm.inputs));
}

static void name_address(void *context, uint64_t address, bool is_user, struct text *text)
{
    (void)context;
    text_printf(text, "%s_%" PRIx64, is_user ? "user" : "kernel", address);
}

void machine_deinit(struct machine *machine)
{
    if (machine->scope.kernel_types)
        machine->scope.kernel_types->free(machine->scope.kernel_types);
    scope_deinit(&machine->scope);
    text_deinit(&machine->message);
}

struct binding *machine_bind(struct machine *machine, const char *name, const struct type *type,
                             uint64_t value)
{
    const uint32_t input = (uint32_t)checked_index(machine->input_count++, INPUT_RESULT);

    machine->inputs[input] = value;
    assert_ok(scope_bind(&machine->scope, (struct binding){.name = name,
                                                           .type = type,
                                                           .place = place_of_input(input),
                                                           .pointees = SPACE_USER,
                                                           .at_entry = machine->scope.is_return}));
    return &machine->scope.bindings.items[machine->scope.bindings.count - 1];
}

struct error *machine_compile(const struct machine *machine, const char *text, struct compiled *compiled)
{
    AUTO(probe) struct probe *probe = NULL;

    TRY(probe_parse(text, machine->options, &probe));
    return probe_compile(probe, &machine->scope, compiled);
}

struct error *machine_try(struct machine *machine, const char *text)
{
    AUTO(probe) struct probe *probe = NULL;
    SCOPED(compiled) struct compiled compiled = {0};
    struct run run = {.machine = machine};

    TRY(probe_parse(text, machine->options, &probe));
    TRY(probe_compile(probe, &machine->scope, &compiled));
    memcpy(run.vm.inputs, machine->inputs, sizeof(run.vm.inputs));
    if (machine->scope.is_return)
        enter_function(&run, &compiled);
    execute(&run, &compiled.main);

    const struct message_input input = {
        .output = &run.output,
        .strings = {(const uint8_t *)run.strings, (size_t)compiled.string_count * MACHINE_STRING_SIZE},
        .string_slot_size = MACHINE_STRING_SIZE,
        .name_address = name_address,
    };
    struct message_values values = {0};

    text_clear(&machine->message);
    if (run.vm.rejected)
        text_append(&machine->message, "rejected");
    else
        message_format(probe, &input, &machine->message, &values);
    text_deinit(&values.strings);
    return NULL;
}

const char *machine_run(struct machine *machine, const char *text)
{
    const struct error *error = machine_try(machine, text);

    if (error)
        fail_msg("%s: %s", text, error->message);
    return text_string(&machine->message);
}

void assert_blames(struct error *error, const char *marked, const char *message)
{
    if (!error || !error->excerpt) {
        fail_msg("no excerpt that says '%s'", message);
        return;
    }

    const char *excerpt = error->excerpt, *marks = strchr(excerpt, '\n') + 1;
    const size_t column = strspn(marks, " "), length = strspn(marks + column, "^~");
    if (length != MAX(strlen(marked), 1) || strncmp(excerpt + column, *marked ? marked : "\n", length) != 0)
        fail_msg("'%s' should be marked for '%s' in\n%s", marked, error->message, excerpt);
    assert_true(error->usage);
    assert_fails_with(error, message);
}
