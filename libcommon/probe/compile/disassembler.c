/* Bytecode as text, for -v. */
#include "probe/compile/compiler.h"

/* A letter on its own stands for a field of the instruction: see append_field(). */
static const char *const templates[] = {
    [OP_CONSTANT] = "T = i",
    [OP_INPUT] = "T = input x",
    [OP_BUILTIN] = "T = builtin x",
    [OP_LOAD] = "T = x bytes at A + i in s memory",
    [OP_MATCH] = "T = x bytes at A in s memory == i",
    [OP_NARROW] = "T = low x bits of A e",
    [OP_ADD] = "T = A + B",
    [OP_SUBTRACT] = "T = A - B",
    [OP_MULTIPLY] = "T = A * B",
    [OP_DIVIDE_UNSIGNED] = "T = A / B",
    [OP_DIVIDE_SIGNED] = "T = A / B signed",
    [OP_REMAINDER_UNSIGNED] = "T = A % B",
    [OP_REMAINDER_SIGNED] = "T = A % B signed",
    [OP_AND] = "T = A & B",
    [OP_OR] = "T = A | B",
    [OP_XOR] = "T = A ^ B",
    [OP_SHIFT_LEFT] = "T = A << B",
    [OP_SHIFT_RIGHT_UNSIGNED] = "T = A >> B",
    [OP_SHIFT_RIGHT_SIGNED] = "T = A >> B signed",
    [OP_EQUAL] = "T = A == B",
    [OP_NOT_EQUAL] = "T = A != B",
    [OP_LESS_UNSIGNED] = "T = A < B",
    [OP_LESS_SIGNED] = "T = A < B signed",
    [OP_AT_MOST_UNSIGNED] = "T = A <= B",
    [OP_AT_MOST_SIGNED] = "T = A <= B signed",
    [OP_JUMP] = "go to x",
    [OP_JUMP_IF_ZERO] = "unless A go to x",
    [OP_JUMP_IF_NONZERO] = "if A go to x",
    [OP_REJECT_IF_ZERO] = "unless A reject",
    [OP_BEGIN_VALUE] = "begin value a and on fault go to x",
    [OP_EMIT] = "emit A",
    [OP_EMIT_STRING] = "emit string x at A in s memory with limit i",
    [OP_SAVED] = "T = saved value x",
    [OP_LATENCY] = "T = latency",
};

static void append_field(char letter, const struct vm_instruction *instruction, struct text *text)
{
    switch (letter) {
    case 'T':
        text_printf(text, "r%u", instruction->to);
        break;
    case 'A':
    case 'a':
        text_printf(text, "%s%u", letter == 'A' ? "r" : "", instruction->a);
        break;
    case 'B':
        text_printf(text, "r%u", instruction->b);
        break;
    case 'e':
        text_append(text, instruction->b ? "sign-extended" : "zero-extended");
        break;
    case 'x':
        text_printf(text, "%u", instruction->aux);
        break;
    case 'i':
        text_printf(text, "%#llx", instruction->immediate);
        break;
    case 's':
        text_append(text, instruction->b == SPACE_USER ? "user" : "any");
        break;
    default:
        text_append_bytes(text, &letter, 1);
    }
}

void bytecode_describe(const struct bytecode *code, struct text *text)
{
    for (size_t i = 0; i < code->count; i++) {
        text_printf(text, "%5zu ", i);
        for (const char *word = templates[code->items[i].opcode]; *word; word += strspn(word, " ")) {
            const size_t length = strcspn(word, " ");

            text_append(text, " ");
            if (length == 1)
                append_field(*word, &code->items[i], text);
            else
                text_append_bytes(text, word, length);
            word += length;
        }
        text_append(text, "\n");
    }
}
