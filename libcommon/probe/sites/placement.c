#include "probe/sites/placement.h"

#include <inttypes.h>

#include "dwarf/call_frame.h"
#include "probe/syntax/words.h"

enum {
    MAX_STACK_CHECK = 10, /* instructions at the start of a Go function */
    MAX_SPILLS = 32,      /* before its call for more stack */
    MAX_SKIPPED = 8,
    MAX_LOOP_SIZE = 1 << 16,
    UNSIZED_LOOP_SIZE = 128, /* where nothing says how long the function is */
};

/* A return probe swaps the return address for the kernel's own. Names are without leading underscores. */
static const struct {
    const char *names;
    const char *reason;
} return_hazards[] = {
    {"setjmp,sigsetjmp,getcontext,swapcontext", "saves its return address to come back to later"},
    {"dlopen,dlmopen,dlsym,dlvsym,mcount,fentry__", "tells who called it by its return address"},
    {"cxa_throw,cxa_rethrow,Unwind_RaiseException,Unwind_Resume,Unwind_Resume_or_Rethrow,Unwind_ForcedUnwind",
     "unwinds the stack from its return address"},
    {"restore_rt,start_context,dl_runtime_resolve_fxsave,dl_runtime_resolve_xsave,"
     "dl_runtime_resolve_xsavec,dl_runtime_resolve,startcontext,thread_start",
     "is not entered by a call"},
};

void placer_deinit(struct placer *placer)
{
    decoder_free(placer->decoder);
}

static const char *return_hazard(const struct placer *placer, const struct user_function *function)
{
    const char *name = function->name + strspn(function->name, "_");

    /* Without a table, Go code cannot be told from the C beside it. exits.h serves the code that has its
     * goroutine in a register. */
    if (function->is_go ? !function->go_uses_registers : !placer->go && object_is_go(placer->object))
        return "is Go code, whose runtime reads return addresses when it moves a stack";
    if (function->start == placer->object->header.e_entry || user_function_is_fragment(function))
        return "is not entered by a call";
    for (size_t i = 0; i < ARRAY_SIZE(return_hazards); i++)
        if (word_is_in(return_hazards[i].names, name, strlen(name)))
            return return_hazards[i].reason;
    return NULL;
}

/* Valid until the next call. */
static struct bytes code_at(struct placer *placer, uint64_t elf_address)
{
    return (struct bytes){placer->code,
                          object_read(placer->object, elf_address, placer->code, sizeof(placer->code))};
}

static bool decode_at(struct placer *placer, uint64_t elf_address, struct instruction *instruction)
{
    return decoder_decode(placer->decoder, code_at(placer, elf_address), elf_address, instruction);
}

static bool calls_for_more_stack(struct placer *placer, uint64_t elf_address)
{
    struct instruction instruction;
    struct go_function callee;

    for (int i = 0; i < MAX_SPILLS && decode_at(placer, elf_address, &instruction); i++) {
        if (instruction.kind != INSTRUCTION_PLAIN && instruction.kind != INSTRUCTION_STORE)
            return instruction.kind == INSTRUCTION_CALL &&
                   go_table_find(placer->go, (uint64_t)instruction.operand, &callee) &&
                   strstr(callee.name, "runtime.morestack");
        elf_address += instruction.size;
    }
    return false;
}

/* A Go function restarts after runtime.morestack. What follows its stack check runs once for each call. */
static uint64_t past_stack_check(struct placer *placer, uint64_t start)
{
    struct instruction instruction;
    uint64_t past = start, next = start;

    for (int i = 0; i < MAX_STACK_CHECK && decode_at(placer, next, &instruction); i++) {
        next += instruction.size;
        if (instruction.kind == INSTRUCTION_BRANCH &&
            calls_for_more_stack(placer, (uint64_t)instruction.operand))
            past = next;
        else if (instruction.kind != INSTRUCTION_PLAIN && instruction.kind != INSTRUCTION_BRANCH)
            break;
    }
    return past;
}

static struct error *function_size(const struct placer *placer, const struct user_function *function,
                                   uint64_t *size)
{
    AUTO_VECTOR struct function_ranges ranges = {0};

    if ((*size = function->size))
        return NULL;
    TRY(function_ranges_read(placer->object, &ranges));

    const struct function_range *range = function_ranges_find(&ranges, function->start);
    if (!range)
        return error_new("nothing says where %s ends, so an offset may lie outside it; probe its entry",
                         function->name);
    *size = range->end - function->start;
    return NULL;
}

static struct error *check_offset(struct placer *placer, const struct user_function *function,
                                  uint64_t offset)
{
    const char *name = function->name;
    struct instruction instruction;
    uint64_t size;

    TRY(function_size(placer, function, &size));
    if (offset >= size)
        return error_new("%s+0x%" PRIx64 " is outside the function, which is 0x%" PRIx64
                         " bytes long; use a smaller offset",
                         name, offset, size);
    for (uint64_t at = 0; at < offset; at += instruction.size) {
        if (!decode_at(placer, function->start + at, &instruction))
            return error_new("cannot decode %s+0x%" PRIx64
                             ", so a probe after it might split an instruction; use a smaller offset",
                             name, at);
        if (at + instruction.size > offset)
            return error_new("%s+0x%" PRIx64 " is not at an instruction boundary, and a probe there would "
                             "corrupt the code; use %s+0x%" PRIx64,
                             name, offset, name, at);
    }
    if (instruction_confuses_uprobes(code_at(placer, function->start + offset)))
        return error_new(
            "%s+0x%" PRIx64
            " is a vector instruction, which the kernel may run wrongly under a probe; use one beside it",
            name, offset);
    return NULL;
}

static struct error *skip_vector_instructions(struct placer *placer, const char *name, uint64_t *elf_address)
{
    struct instruction instruction;

    for (int i = 0; instruction_confuses_uprobes(code_at(placer, *elf_address)); i++) {
        if (i == MAX_SKIPPED || !decode_at(placer, *elf_address, &instruction) ||
            instruction.kind != INSTRUCTION_PLAIN)
            return error_new("%s starts with vector instructions, which the kernel may run wrongly under a "
                             "probe; probe a caller",
                             name);
        *elf_address += instruction.size;
    }
    return NULL;
}

static struct error *choose_address(struct placer *placer, const struct probe_spec *spec,
                                    const struct user_function *function, uint64_t *elf_address)
{
    const char *hazard = spec->kind == PROBE_RETURN ? return_hazard(placer, function) : NULL;
    const uint64_t offset = spec->offset;

    if (hazard)
        return error_new("a return probe could break the program, because %s %s; probe its entry instead",
                         function->name, hazard);
    *elf_address = function->start + offset;
    if (!offset && !function->is_go && !instruction_confuses_uprobes(code_at(placer, *elf_address)))
        return NULL;
    if (!placer->decoder)
        TRY(decoder_new(&placer->decoder));
    if (offset)
        return check_offset(placer, function, offset);
    if (function->is_go)
        *elf_address = past_stack_check(placer, function->start);
    return skip_vector_instructions(placer, function->name, elf_address);
}

struct error *placer_place(struct placer *placer, const struct probe_spec *spec,
                           const struct user_function *function, uint64_t *elf_address)
{
    TRY(choose_address(placer, spec, function, elf_address));

    const char *hazard = stepping_hazard(code_at(placer, *elf_address));
    if (hazard)
        return error_new("%s+0x%" PRIx64
                         " is %s; put an entry probe on an instruction beside it, with +OFFSET",
                         function->name, *elf_address - function->start, hazard);
    return NULL;
}

/* Most functions have no bytes that look like such a jump, and are never decoded. */
bool placer_finds_loop(struct placer *placer, const struct user_function *function, uint64_t elf_address)
{
    const uint64_t skipped = elf_address - function->start;
    const uint64_t size =
        function->size > skipped ? MIN(function->size - skipped, MAX_LOOP_SIZE) : UNSIZED_LOOP_SIZE;
    AUTO_FREE uint8_t *code = malloc(size);
    const size_t reach = code ? stepping_last_branch_to_start((struct bytes){
                                    code, object_read(placer->object, elf_address, code, size)})
                              : 0;
    struct instruction instruction;

    if (reach && !placer->decoder)
        error_free(decoder_new(&placer->decoder));
    for (uint64_t at = 0; at < reach && placer->decoder && decode_at(placer, elf_address + at, &instruction);
         at += instruction.size) {
        if ((instruction.kind == INSTRUCTION_JUMP || instruction.kind == INSTRUCTION_BRANCH) &&
            (uint64_t)instruction.operand == elf_address)
            return true;
        if (!function->size && instruction.kind != INSTRUCTION_PLAIN &&
            instruction.kind != INSTRUCTION_BRANCH)
            break; /* what follows may be another function */
    }
    return false;
}
