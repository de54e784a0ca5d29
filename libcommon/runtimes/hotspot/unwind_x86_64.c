/*
 * Steps out of HotSpot's frames on x86-64.
 *
 * Compiled code has frames of a known size, and uses rbp like any register. The interpreter and most stubs go
 * by rbp. A caller is taken only at an address that the VM's own tables show to be one.
 */
#include "runtimes/hotspot/jvm.h"
#include "unwind/unwinder.h"

#define WORD sizeof(uint64_t)
#define ENTRY_BARRIER_COOKIE UINT64_MAX /* which that stub pushes before rbp */

/* An interpreted frame, in bytes below its frame pointer. */
enum {
    SENDER_SP = 8,
    METHOD = 24,
    BYTECODE = 64,
};

enum {
    MAX_PUSHED_WORDS = 8,  /* that compiled code has below its frame, around an intrinsic or a barrier */
    MAX_STUB_FRAME = 4096, /* with all vector registers saved */
    MAX_ARGUMENTS_SIZE = 64 * 1024, /* and locals, which the interpreter puts below its caller's frame */
};

/* A frame, as far as it is needed to go on. */
struct place {
    uint64_t pc, sp, fp;
};

/* What is needed of the frame's own blob, which looking at a caller may evict. */
struct blob_shape {
    uint64_t code, end, frame_size;
    uint64_t verified_entry; /* or 0 */
    bool enters_interpreter, flushes_cache, has_no_frame;
};

struct walk {
    struct jvm *jvm;
    struct cursor *cursor;
    const __u64 *registers; /* all of them, if the frame was interrupted; else NULL */
};

/* Most reads are trials, so one that lies past the copy's end is not noted as the cause of a failure. */
static uint64_t word_at(const struct walk *walk, uint64_t address)
{
    struct stack_memory memory = walk->cursor->memory;
    uint64_t word;

    return stack_memory_read(&memory, address, &word) ? word : 0;
}

/* For a function that has nothing on the stack at `sp` but its return address; and for one that has rbp below
 * that. */
static struct place returning(const struct walk *walk, uint64_t sp, uint64_t fp)
{
    return (struct place){word_at(walk, sp), sp + WORD, fp};
}

static struct place leaving(const struct walk *walk, uint64_t record)
{
    return returning(walk, record + WORD, word_at(walk, record));
}

static struct place leaving_by_fp(const struct walk *walk, struct place place)
{
    const struct place caller = leaving(walk, place.fp);

    return caller.pc == ENTRY_BARRIER_COOKIE ? returning(walk, caller.sp, caller.fp) : caller;
}

/* `pattern` is hexadecimal, with ".." for any byte. */
static bool code_matches(struct bytes code, const char *pattern)
{
    for (size_t i = 0; pattern[2 * i]; i++)
        if (i >= code.size ||
            (pattern[2 * i] != '.' &&
             code.data[i] != strtoul((char[]){pattern[2 * i], pattern[2 * i + 1], 0}, NULL, 16)))
            return false;
    return true;
}

/* What a function has on the stack, besides its return address. */
enum frame_state {
    FRAME_COMPLETE,
    FRAME_WITHOUT_RBP, /* all of its size, but rbp has not been saved yet */
    ONLY_RBP,
    NOTHING,
};

/* Each instruction of a prologue or an epilogue shows how far that has got. */
static enum frame_state frame_state_at(const struct walk *walk, const struct blob_shape *blob, uint64_t pc)
{
    static const struct {
        const char *code;
        enum frame_state state;
    } instructions[] = {
        {"898424....ffff", NOTHING}, /* the stack bang */
        {"898424....feff", NOTHING},
        {"55", NOTHING},                  /* push rbp */
        {"488bec4883c5", FRAME_COMPLETE}, /* mov rbp, rsp; add rbp */
        {"488bec4881c5", FRAME_COMPLETE},
        {"488bec", ONLY_RBP}, /* mov rbp, rsp */
        {"4889e5", ONLY_RBP},
        {"5d", ONLY_RBP},                /* pop rbp */
        {"493ba7........0f87", NOTHING}, /* the poll for a safepoint: cmp rsp; ja */
        {"493b67..0f87", NOTHING},
        {"0f87........c3", NOTHING},
        {"4d8b97........418502c3", NOTHING}, /* the same in Java 11: mov r10; test */
        {"418502c3", NOTHING},
        {"41f647..01741649ba", NOTHING}, /* a native method's in Java 25: test; je; mov r10 */
        {"741649ba................4d8997", NOTHING},
        {"4983bf........000f85........c3", NOTHING}, /* a native method's check for an exception */
        {"49817f..000000000f85........c3", NOTHING},
        {"49837f..000f85........c3", NOTHING},
        {"0f85........c3", NOTHING},
        {"c3", NOTHING},
    };
    const struct bytes code = vm_copy(&walk->jvm->vm, pc, (uint8_t[16]){0}, 16);
    struct reader operand = reader_at(code, 3);

    if (pc <= blob->verified_entry)
        return NOTHING;
    for (size_t i = 0; i < ARRAY_SIZE(instructions); i++)
        if (code_matches(code, instructions[i].code))
            return instructions[i].state;
    if (code_matches(code, "4883ec") || code_matches(code, "4881ec")) { /* sub rsp */
        const uint64_t left = blob->frame_size - reader_unsigned(&operand, code.data[1] == 0x83 ? 1 : 4);

        return left == WORD ? NOTHING : left == 2 * WORD ? ONLY_RBP : FRAME_COMPLETE;
    }
    if (code_matches(code, "48896c24") || code_matches(code, "4889ac24")) { /* mov [rsp + N], rbp */
        reader_u8(&operand);
        if (reader_unsigned(&operand, code.data[2] == 0x6c ? 1 : 4) == blob->frame_size - 2 * WORD)
            return FRAME_WITHOUT_RBP;
    }
    return FRAME_COMPLETE;
}

static bool follows_call(const struct walk *walk, uint64_t pc)
{
    const struct bytes code = vm_copy(&walk->jvm->vm, pc - 5, (uint8_t[5]){0}, 5);

    return code_matches(code, "e8") || (code_matches(code, "......ff") && (code.data[4] & 0xf8) == 0xd0);
}

/* Its pointer into the bytecodes was saved at the event, so it shows that the Method is still the same. A
 * native one has none. */
static bool is_interpreted_frame(const struct walk *walk, uint64_t fp)
{
    const uint64_t bytecode = word_at(walk, fp - BYTECODE);
    const struct method *method = word_at(walk, fp - SENDER_SP) - fp < MAX_ARGUMENTS_SIZE
                                      ? jvm_find_method(walk->jvm, word_at(walk, fp - METHOD))
                                      : NULL;

    return method &&
           (bytecode - method->bytecodes <= method->bytecode_size || (!bytecode && !method->bytecode_size));
}

/* A deoptimized frame returns to a handler, and has its own address in a slot. */
static uint64_t original_pc(const struct walk *walk, const struct blob *blob, struct place place)
{
    return place.pc == blob->deopt_handlers[0] || place.pc == blob->deopt_handlers[1]
               ? word_at(walk, place.sp + blob->original_pc_offset)
               : place.pc;
}

static bool is_native_return_address(const struct walk *walk, uint64_t pc)
{
    struct frame frame;

    return cursor_locate(walk->cursor, pc, true, &frame) &&
           unwind_cache_site(walk->cursor->cache, &frame)->is_return_address;
}

/* A virtual thread that has been parked gets its frames back from the heap a few at a time. The outermost of
 * those returns to a stub that fetches more. */
static bool is_return_barrier(const struct walk *walk, const struct blob *blob, uint64_t pc)
{
    return strstr(blob->name, "ontinuation") && blob->kind == BLOB_STUB &&
           code_matches(vm_copy(&walk->jvm->vm, pc, (uint8_t[3]){0}, 3), "498ba7"); /* mov rsp, [r15 + N] */
}

/* Java code is called from places that the VM describes, or by a native wrapper; a stub, from any call. */
static bool can_have_called(const struct walk *walk, struct place caller, bool is_java)
{
    const struct blob *blob = jvm_find_blob(walk->jvm, caller.pc);

    if (!blob) {
        /* Code that has been freed stays in memory until that is reused. Where only Java can have called, the
         * address is enough. */
        walk->jvm->has_met_lost_code |=
            jvm_has_code_at(walk->jvm, caller.pc) && (is_java || follows_call(walk, caller.pc));
        return false;
    }
    if (caller.pc == walk->jvm->call_stub_return)
        return caller.fp >= caller.sp;
    if (is_return_barrier(walk, blob, caller.pc))
        return true;
    if (blob->kind == BLOB_INTERPRETER)
        return (!is_java || jvm_codelet_at(walk->jvm, caller.pc) == CODELET_RETURN_ENTRY) &&
               caller.fp >= caller.sp && is_interpreted_frame(walk, caller.fp);
    if (blob->kind == BLOB_NMETHOD && blob_describes(blob, original_pc(walk, blob, caller)))
        return true;
    return (!is_java || (blob->kind == BLOB_NMETHOD && !blob->pc_descs.count)) &&
           follows_call(walk, caller.pc);
}

static bool is_described(const struct walk *walk, uint64_t pc)
{
    const struct blob *blob = jvm_find_blob(walk->jvm, pc);

    return blob && blob_describes(blob, pc);
}

/* For a caller whose stack pointer is a guess: whether its own frame then leads to a caller too. */
static bool leads_on(const struct walk *walk, struct place caller, bool is_java)
{
    const struct blob *blob =
        can_have_called(walk, caller, is_java) ? jvm_find_blob(walk->jvm, caller.pc) : NULL;

    if (!blob || blob->kind != BLOB_NMETHOD)
        return blob;

    const uint64_t record = caller.sp + blob->frame_size - 2 * WORD;
    const uint64_t most_pushed = is_java || blob_describes(blob, caller.pc) ? 0 : MAX_PUSHED_WORDS;
    for (uint64_t pushed = 0; pushed <= most_pushed; pushed++)
        if (can_have_called(walk, leaving(walk, record + pushed * WORD), true))
            return true;
    return false;
}

static struct place leave_compiled(const struct walk *walk, const struct blob_shape *blob, struct place place,
                                   bool is_at_call)
{
    const bool goes_by_fp = is_at_call && walk->jvm->vm.flags.preserves_frame_pointer;
    const uint64_t record = goes_by_fp ? place.fp : place.sp + blob->frame_size - 2 * WORD;
    const enum frame_state state = is_at_call ? FRAME_COMPLETE : frame_state_at(walk, blob, place.pc);
    struct place caller = state == NOTHING || !blob->frame_size ? returning(walk, place.sp, place.fp)
                          : state == ONLY_RBP                   ? leaving(walk, place.sp)
                          : state == FRAME_WITHOUT_RBP          ? returning(walk, record + WORD, place.fp)
                                                                : leaving(walk, record);

    if (can_have_called(walk, caller, true))
        return caller;
    if (is_at_call || state != FRAME_COMPLETE)
        return (struct place){0};

    /* Either more has been pushed, or this is a rare way out of an epilogue. */
    const struct place plain = returning(walk, place.sp, place.fp);
    const bool may_have_left =
        walk->registers && (plain.pc < blob->code || plain.pc >= blob->end) && leads_on(walk, plain, true);
    for (uint64_t pushed = 1;
         pushed <= MAX_PUSHED_WORDS && jvm_codelet_at(walk->jvm, caller.pc) != CODELET_RETURN_ENTRY; pushed++)
        if (leads_on(walk, caller = leaving(walk, record + pushed * WORD), true))
            return may_have_left ? (struct place){0} : caller;
    return may_have_left ? plain : (struct place){0};
}

/* While arguments or locals are being laid out, the return address is in rax, at the top of the stack, or
 * under rbp. */
static struct place leave_transition(const struct walk *walk, struct place place, uint64_t sender_sp)
{
    const uint64_t top = word_at(walk, place.sp);
    const uint64_t candidates[] = {top == place.fp ? word_at(walk, place.sp + WORD) : top,
                                   walk->registers[REGISTER_AX]};

    for (size_t i = 0; sender_sp - place.sp < MAX_ARGUMENTS_SIZE && i < ARRAY_SIZE(candidates); i++)
        if (leads_on(walk, (struct place){candidates[i], sender_sp, place.fp}, true))
            return (struct place){candidates[i], sender_sp, place.fp};
    return (struct place){0};
}

/* One that leads into the interpreter moves the stack pointer, and keeps the old one in r13. In any other,
 * r13 may be left over from earlier. */
static struct place leave_adapter(const struct walk *walk, const struct blob_shape *blob, struct place place)
{
    const struct place plain = returning(walk, place.sp, place.fp);
    const struct place moved = blob->enters_interpreter
                                   ? leave_transition(walk, place, walk->registers[REGISTER_R13])
                                   : (struct place){0};

    if (!leads_on(walk, plain, true))
        return moved;
    return moved.pc && moved.sp != plain.sp && is_described(walk, plain.pc) ? (struct place){0} : plain;
}

/* Just before it returns, the interpreter has its caller's rbp back. Compiled code may have left an outer
 * frame's there. */
static bool skips_compiled_frames(const struct walk *walk, struct place place)
{
    for (uint64_t slot = place.sp + WORD; slot < place.fp - BYTECODE; slot += WORD)
        if (jvm_codelet_at(walk->jvm, word_at(walk, slot)) == CODELET_RETURN_ENTRY)
            return true;
    return false;
}

static struct place leave_interpreted(const struct walk *walk, struct place place,
                                      const struct named_frame **named)
{
    const __u64 *registers = walk->registers;
    struct place caller = leaving(walk, place.fp);

    caller.sp = word_at(walk, place.fp - SENDER_SP);
    if (registers && jvm_codelet_at(walk->jvm, place.pc) == CODELET_METHOD_ENTRY) {
        /* Until its frame is built, the method is in rbx. r13 is the caller's stack pointer until that has
         * been pushed. */
        const uint64_t sender_sp = registers[REGISTER_R13];
        const bool is_early = sender_sp - place.sp < MAX_ARGUMENTS_SIZE;

        if (is_early || place.fp - place.sp < BYTECODE) {
            if (is_early && (place.fp < place.sp || place.fp >= sender_sp))
                caller = leave_transition(walk, place, sender_sp);
            else if (is_early)
                caller.sp = sender_sp;
            if (!can_have_called(walk, caller, true))
                return (struct place){0};
            *named = jvm_name_interpreted(walk->jvm, registers[REGISTER_BX], 0);
            return caller;
        }
    }
    if (place.fp - place.sp > MAX_ARGUMENTS_SIZE || !is_interpreted_frame(walk, place.fp) ||
        (registers && skips_compiled_frames(walk, place)))
        return (struct place){0};
    *named = jvm_name_interpreted(walk->jvm, word_at(walk, place.fp - METHOD),
                                  registers ? registers[REGISTER_R13] : word_at(walk, place.fp - BYTECODE));
    return can_have_called(walk, caller, true) ? caller : (struct place){0};
}

/* Returns where the call before `pc` entered the blob, or 0 if there is no such call. */
static uint64_t entry_called(const struct walk *walk, const struct blob_shape *blob, uint64_t pc)
{
    if (!jvm_has_code_at(walk->jvm, pc))
        return 0;

    const struct bytes code = vm_copy(&walk->jvm->vm, pc - 13, (uint8_t[13]){0}, 13);
    struct reader absolute = reader_at(code, 2), relative = reader_at(code, 9);
    const uint64_t entry =
        code_matches(code, "49ba................41ffd2") /* mov r10, N; call r10 */
            ? reader_unsigned(&absolute, 8)
            : code_matches(code, "................e8") ? pc + (uint64_t)reader_signed(&relative, 4) : 0;

    return entry >= blob->code && entry < blob->end ? entry : 0;
}

/* Returns false for one that is not of a prologue. `saved_fp` becomes the slot to which rbp is first pushed.
 */
static bool replay_instruction(struct reader *code, uint64_t *sp, uint64_t *saved_fp)
{
    const uint8_t first = reader_u8(code), opcode = (first & 0xf0) == 0x40 ? reader_u8(code) : first;

    if ((opcode & 0xf8) == 0x50) { /* push */
        *sp -= WORD;
        if (first == 0x55 && !*saved_fp)
            *saved_fp = *sp;
        return true;
    }

    const uint8_t operands = reader_u8(code);
    if (first == 0x48 && (opcode == 0x81 || opcode == 0x83) && (operands == 0xec || operands == 0xe4)) {
        const uint64_t number = (uint64_t)reader_signed(code, opcode == 0x83 ? 1 : 4);

        *sp = operands == 0xec ? *sp - number : *sp & number; /* sub rsp; and rsp */
        return true;
    }
    return (opcode == 0x89 || opcode == 0x8b) && operands >= 0xc0; /* mov between registers */
}

/* Supposes that `slot` holds the return address of a call to `entry`. Returns that caller if the prologue
 * there would have brought the stack pointer to where it is, but for later pushes. */
static struct place replay_prologue(const struct walk *walk, struct place place, uint64_t entry,
                                    uint64_t slot)
{
    struct reader reader =
        reader_at(vm_copy(&walk->jvm->vm, entry, (uint8_t[64]){0}, MIN(place.pc - entry, 64)), 0);
    uint64_t sp = slot, saved_fp = 0;

    while (reader_left(&reader) && replay_instruction(&reader, &sp, &saved_fp))
        continue;
    return sp - place.sp <= MAX_PUSHED_WORDS * WORD
               ? returning(walk, slot, saved_fp ? word_at(walk, saved_fp) : place.fp)
               : (struct place){0};
}

/* For a stub that does not keep its frame in rbp. Its unwritten slots hold return addresses of earlier calls.
 * But a call of another stub has an entry further from the pc, and a deeper call of this one does not fit its
 * prologue. */
static struct place find_stub_caller(const struct walk *walk, const struct blob_shape *blob,
                                     struct place place)
{
    struct place caller = {0};
    uint64_t nearest = blob->code;

    for (uint64_t slot = place.sp; slot < place.sp + MAX_STUB_FRAME / 4; slot += WORD) {
        const uint64_t entry = entry_called(walk, blob, word_at(walk, slot));

        if (entry <= place.pc && (entry > nearest || (entry == nearest && !caller.pc))) {
            nearest = entry;
            caller = replay_prologue(walk, place, entry, slot);
        }
    }
    return caller;
}

static bool has_caller_below_fp(const struct walk *walk, struct place place)
{
    for (uint64_t slot = place.sp; slot < place.fp; slot += WORD)
        if (leads_on(walk, returning(walk, slot, place.fp), false))
            return true;
    return false;
}

/* Stubs are written by hand, and say little about their frames. Unless the frame is known to be complete or
 * absent, a caller must have a call that leads into this blob. */
static struct place leave_stub(const struct walk *walk, const struct blob_shape *blob, struct place place)
{
    const enum frame_state state = !walk->registers     ? FRAME_COMPLETE
                                   : blob->has_no_frame ? NOTHING
                                                        : frame_state_at(walk, blob, place.pc);
    const bool has_size = state == FRAME_COMPLETE && blob->frame_size;
    const bool has_fp = place.fp - place.sp < MAX_STUB_FRAME && !is_interpreted_frame(walk, place.fp);
    const struct place by_size = leaving(walk, place.sp + blob->frame_size - 2 * WORD);
    const struct place bare =
        state == ONLY_RBP ? leaving(walk, place.sp) : returning(walk, place.sp, place.fp);
    const struct place by_fp = leaving_by_fp(walk, place);

    if (has_size && (!walk->registers || by_size.sp == by_fp.sp) && jvm_has_code_at(walk->jvm, by_size.pc))
        return by_size;
    if (has_fp && (!walk->registers || entry_called(walk, blob, by_fp.pc)) && leads_on(walk, by_fp, false))
        return by_fp;
    if (state != FRAME_COMPLETE && leads_on(walk, bare, false))
        return bare;

    const struct place found = find_stub_caller(walk, blob, place);
    if (leads_on(walk, found, false))
        return found;
    if (has_size && entry_called(walk, blob, by_size.pc) && leads_on(walk, by_size, false))
        return by_size;
    /* The VM calls a few itself: to call Java, and to flush caches. */
    if (is_native_return_address(walk, bare.pc))
        return walk->registers && blob->flushes_cache ? bare : (struct place){0};
    return has_fp && state == FRAME_COMPLETE && is_native_return_address(walk, by_fp.pc) &&
                   !has_caller_below_fp(walk, place)
               ? by_fp
               : (struct place){0};
}

/* Above the barrier, and any arguments, lies the frame by which the carrier entered the virtual thread. */
static struct place leave_return_barrier(const struct walk *walk, struct place place)
{
    for (uint64_t record = place.sp; record < place.sp + MAX_STUB_FRAME; record += WORD) {
        const struct place caller = leaving(walk, record);
        struct blob *blob = leads_on(walk, caller, true) ? jvm_find_blob(walk->jvm, caller.pc) : NULL;
        const struct named_frame *named =
            !blob ? NULL
            : blob->kind == BLOB_NMETHOD
                ? jvm_name_compiled(walk->jvm, blob, original_pc(walk, blob, caller), true)
            : blob->kind == BLOB_INTERPRETER
                ? jvm_name_interpreted(walk->jvm, word_at(walk, caller.fp - METHOD), 0)
                : NULL;

        if (named && strstr(named->inlined_count ? named->inlined[0].name : named->physical.name,
                            "jdk.internal.vm.Continuation.run"))
            return caller;
    }
    return (struct place){0};
}

static struct place leave_nmethod(const struct walk *walk, struct blob *found, const struct blob_shape *shape,
                                  struct place place, const struct named_frame **named)
{
    const struct place plain = returning(walk, place.sp, place.fp);

    /* The stubs at the end are called by the method itself, and jump on. */
    if (walk->registers && place.pc >= found->stubs && blob_describes(found, plain.pc)) {
        *named = jvm_name_stub(walk->jvm, "static call stub");
        return plain;
    }

    const uint64_t pc = original_pc(walk, found, place);
    const bool after_call = !walk->registers || pc != place.pc;
    const bool is_at_call = after_call && blob_describes(found, pc);
    const struct named_frame *name = jvm_name_compiled(walk->jvm, found, pc, after_call);
    const struct blob own = *found;
    const struct place caller = leave_compiled(walk, shape, place, is_at_call);

    /* How much of the frame was there has been told from the code as it is now. */
    walk->jvm->has_met_lost_code |= !is_at_call && !jvm_still_has_blob(walk->jvm, &own);
    /* If neither fits, other code may have been there. */
    *named = is_at_call || caller.pc ? name : NULL;
    return caller;
}

static struct place leave(const struct walk *walk, struct blob *found, struct place place,
                          const struct named_frame **named)
{
    const struct blob_shape shape = {
        .code = found->code,
        .end = found->end,
        .frame_size = found->frame_size,
        .verified_entry = found->verified_entry,
        .enters_interpreter = strstr(found->name, "C2I"),
        .flushes_cache = strstr(found->name, "flush_icache"),
        .has_no_frame = strstr(found->name, "signature handlers"),
    };

    if (found->kind == BLOB_NMETHOD)
        return leave_nmethod(walk, found, &shape, place, named);
    if (found->kind == BLOB_INTERPRETER)
        return leave_interpreted(walk, place, named);
    if (!walk->registers && is_return_barrier(walk, found, place.pc)) {
        *named = jvm_name_stub(walk->jvm, "[frozen frames]");
        walk->jvm->has_frozen_frames = true;
        return leave_return_barrier(walk, place);
    }
    if (place.pc == walk->jvm->call_stub_return) {
        *named = jvm_name_stub(walk->jvm, "call_stub");
        return leaving(walk, place.fp);
    }
    *named = jvm_name_stub(walk->jvm, found->name);
    return found->kind == BLOB_ADAPTER && walk->registers ? leave_adapter(walk, &shape, place)
                                                          : leave_stub(walk, &shape, place);
}

/* Under -XX:+PreserveFramePointer, whether rbp is surely this frame's own. That needs nothing of its caller,
 * whose code may have gone. With no `blob`, its own has too; but what called Java code had a frame. */
static bool owns_frame_pointer(const struct walk *walk, const struct blob *blob, struct place place)
{
    if (!walk->jvm->vm.flags.preserves_frame_pointer)
        return false;
    if (blob && blob->frame_size)
        return place.fp == place.sp + blob->frame_size - 2 * WORD;
    return !walk->registers &&
           (blob ? blob->kind == BLOB_INTERPRETER || word_at(walk, place.fp + WORD) == ENTRY_BARRIER_COOKIE
                 : jvm_has_code_at(walk->jvm, walk->cursor->callee.address));
}

struct runtime_frame jvm_step(struct jvm *jvm, struct cursor *cursor)
{
    const __u64 *registers = cursor->state.registers.value;
    const struct walk walk = {jvm, cursor, cursor->frame.after_call ? NULL : registers};
    const struct place place = {registers[REGISTER_PC], registers[REGISTER_SP], registers[REGISTER_FP]};
    struct runtime_frame result = {.end = STACK_JAVA_FRAME};

    if (!jvm->vm.reads_left)
        return result;
    if (jvm->time > jvm->unloadings_checked_at)
        jvm_check_unloadings(jvm);

    jvm->has_met_lost_code = false;

    const uint64_t epoch_start = jvm->epoch_start;
    struct blob *blob = jvm_find_blob(jvm, place.pc);
    const uint64_t frame_size = blob ? blob->frame_size : 0;
    const bool goes_by_fp = owns_frame_pointer(&walk, blob, place);
    struct place caller = blob ? leave(&walk, blob, place, &result.named) : (struct place){0};

    if (jvm->has_read_more)
        jvm_check_unloadings(jvm);
    /* Once the budget has run out, what was read may be incomplete. */
    if (!jvm->vm.reads_left || jvm->cache_size > MAX_CACHE_SIZE)
        jvm_forget(jvm);
    if (jvm->epoch_start != epoch_start)
        return (struct runtime_frame){.end = STACK_JAVA_FRAME};
    /* A return into lost code may have been passed over for one further up. */
    if (jvm->has_met_lost_code)
        caller.pc = 0;
    if (!caller.pc && goes_by_fp && jvm_has_code_at(jvm, leaving_by_fp(&walk, place).pc))
        caller = leaving_by_fp(&walk, place);
    if (!caller.pc || caller.sp < place.sp) {
        /* This blames the copy's size if it ends near here. */
        stack_memory_read(&cursor->memory, place.sp + frame_size + MAX_STUB_FRAME / 4, &caller.pc);
        return result;
    }

    struct machine_state state = {.unknown =
                                      ~(1ULL << REGISTER_PC | 1ULL << REGISTER_SP | 1ULL << REGISTER_FP)};
    state.registers.value[REGISTER_PC] = caller.pc;
    state.registers.value[REGISTER_SP] = caller.sp;
    state.registers.value[REGISTER_FP] = caller.fp;
    cursor_move_to(cursor, &state, true);
    result.end = STACK_WHOLE;
    return result;
}
