/* The two places where a Python process's unwind data misleads, or is missing. */
#include "elf/elf_symbols.h"
#include "elf/plt.h"
#include "runtimes/python/interpreter.h"
#include "runtimes/python/runtime.h"
#include "unwind/conventions.h"
#include "unwind/unwinder.h"

#define FILE_PREFIX "_greenlet." /* Python finds a module by its file's name */

/* Returns the ELF address of the GOT slot that is used by the call that ends at `return_address`; or 0. */
static uint64_t slot_of_call(const struct object *file, uint64_t return_address)
{
    enum {
        CALL_VIA_SLOT = 0x15ff, /* call *slot(%rip), as with -fno-plt */
        SIZE = 6,
    };
    uint64_t stub;

    if (direct_call_target(file, return_address, &stub))
        return plt_stub_slot(file, stub);

    struct reader call = reader_at(object_loaded_range(file, return_address - SIZE, SIZE), 0);
    return file->header.e_machine == EM_X86_64 && reader_u16(&call) == CALL_VIA_SLOT
               ? return_address + (uint64_t)reader_signed(&call, sizeof(int32_t))
               : 0;
}

static bool has_relocation(struct reader relocations, uint64_t slot, uint32_t symbol_number)
{
    for (Elf64_Rela relocation; relocations_next(&relocations, &relocation);)
        if (relocation.r_offset == slot)
            return ELF64_R_SYM(relocation.r_info) == symbol_number;
    return false;
}

/*
 * Greenlets, as under gevent and eventlet, take turns on their thread's stack, each from the depth at which
 * it began. What lies above that is left over from whoever ran last, though the unwind data leads there as if
 * to callers. So the root is the module's call of the function that a greenlet runs: since version 1.0, its
 * only use of PyObject_Call(). Its own functions may have no names.
 */
static void find_rule(void *evaluator, const struct code_place *place, struct arena *arena, struct site *site)
{
    static const struct rule root = {.is_root = true};
    const struct object *file = place->program;
    uint32_t number;

    (void)evaluator, (void)arena;
    if (!place->frame->after_call ||
        strncmp(place->frame->module->name, FILE_PREFIX, strlen(FILE_PREFIX)) != 0)
        return;

    const uint64_t slot = slot_of_call(file, place->elf_address + 1);
    if (slot && elf_dynamic_symbol_number(file, "PyObject_Call", &number) &&
        (has_relocation(relocations_in(file, DT_JMPREL), slot, number) ||
         has_relocation(relocations_in(file, DT_RELA), slot, number)))
        site->rule = &root;
}

/*
 * With -X perf, Python calls its evaluation loop through a generated trampoline for each function. On x86-64
 * before 3.14 that keeps no frame pointer, and only moves the stack pointer by a word.
 */
static enum step step_from_trampoline(struct cursor *cursor)
{
    struct rule rule = frameless_rule;
    struct cursor trial = *cursor;

    rule.cfa.offset += (int64_t)sizeof(uint64_t);
    if (ARCH_HAS_LINK_REGISTER || !step_by_heuristic(&trial, &rule))
        return STEP_FAILED;

    const struct module *module = trial.frame.module;
    struct evaluator *loop = unwind_cache_runtime_file(cursor->cache, RUNTIME_PYTHON, module);
    if (!loop || !module->object ||
        !(cursor->frame.after_call
              ? cursor->callee.module == module && python_is_evaluating(loop, &cursor->callee)
              : python_evaluator_find(loop, module->object) && cursor_frame_setup(cursor) == SETUP_FP_PUSHED))
        return STEP_FAILED;
    *cursor = trial;
    return STEP_TAKEN;
}

static void *new_evaluator(const struct object *program __attribute__((unused)))
{
    return calloc(1, sizeof(struct evaluator));
}

const struct runtime_unwinder python_unwinder = {new_evaluator, free, find_rule, step_from_trampoline};
