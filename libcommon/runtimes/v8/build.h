/* One build of V8: the layout of its objects, from the constants that it exports for debuggers. */
#pragma once

#include "base/text.h"
#include "bpf/abi/runtimes/v8.h"
#include "dwarf/call_frame.h"
#include "elf/module.h"

/* Each is the start of a name, after "v8dbg_": releases change the type that a name ends in. The last group
 * need not exist. */
/* clang-format off */
#define V8_CONSTANTS(X) \
    X(TAGGED_SIZE,          "TaggedSize") \
    X(MAP_INSTANCE_TYPE,    "class_Map__instance_type__") \
    X(FUNCTION_SHARED,      "class_JSFunction__shared__") \
    X(SHARED_NAME,          "class_SharedFunctionInfo__name_or_scope_info__") \
    X(SHARED_SCRIPT,        "class_SharedFunctionInfo__script") \
    X(SHARED_FLAGS,         "class_SharedFunctionInfo__flags__") \
    X(SCRIPT_SOURCE,        "class_Script__source__") \
    X(SCRIPT_NAME,          "class_Script__name__") \
    X(SCRIPT_LINE_ENDS,     "class_Script__line_ends__") \
    X(SCOPE_LOCAL_COUNT,    "scopeinfo_idx_ncontextlocals") \
    X(SCOPE_FIRST_LOCAL,    "scopeinfo_idx_first_vars") \
    X(BYTECODE_DATA,        "class_BytecodeArray__data__") \
    X(STRING_LENGTH,        "class_String__length__") \
    X(STRING_CHARACTERS,    "class_SeqOneByteString__chars__") \
    X(CONS_FIRST,           "class_ConsString__first__") \
    X(CONS_SECOND,          "class_ConsString__second__") \
    X(THIN_ACTUAL,          "class_ThinString__actual__") \
    X(SLICE_PARENT,         "class_SlicedString__parent__") \
    X(SLICE_OFFSET,         "class_SlicedString__offset__") \
    X(EXTERNAL_RESOURCE,    "class_ExternalString__resource__") \
    X(FIRST_NONSTRING_TYPE, "FirstNonstringType") \
    X(SHARED_TYPE,          "type_SharedFunctionInfo__") \
    X(SCRIPT_TYPE,          "type_Script__") \
    X(SCOPE_TYPE,           "type_ScopeInfo__") \
    X(DEBUG_INFO_TYPE,      "type_DebugInfo__") \
    X(BYTECODE_TYPE,        "type_BytecodeArray__") \
    X(CODE_TYPE,            "type_Code__") \
    X(BASELINE_KIND,        "CodeKindBaseline") \
    \
    X(SCRIPT_LAZY_POSITIONS, "class_Script__compiled_lazy_function_positions__") \
    X(STREAM_TYPE,          "type_InstructionStream__") \
    X(SHARED_WRAPPER_TYPE,  "type_SharedFunctionInfoWrapper__")
/* clang-format on */

#define AS_V8_ENUMERATOR(name, prefix) V8_##name,
enum v8_constant {
    V8_CONSTANTS(AS_V8_ENUMERATOR) V8_CONSTANT_COUNT,
    V8_FIRST_OPTIONAL = V8_SCRIPT_LAZY_POSITIONS,
};

/* What the constants leave out, in some release or in all. */
struct v8_release {
    uint8_t major, minor;
    uint8_t header_size; /* of the object that holds instructions: an InstructionStream, or once the Code */
    uint8_t deopt_data;  /* these three in a Code; its source positions follow the first */
    uint8_t code_flags;
    uint8_t code_size;
    uint8_t deopt_shift;        /* how many fields DeoptimizationData has gained before its literals */
    uint8_t safepoint_count;    /* in the header of Maglev's table */
    uint8_t bytecode_positions; /* in a BytecodeArray */
    uint8_t begin_opcode;       /* of a frame translation; the next one begins one too */
    const char *operand_counts; /* a digit for each opcode of a frame translation; NULL if we need none */
};

struct v8_build {
    uint32_t number;
    const struct module *module; /* NULL once that has been freed */
    const struct v8_release *release;
    uint32_t constants[V8_CONSTANT_COUNT];
    struct function_range builtins; /* ELF addresses; empty until v8_builtins() is called */
    bool has_builtin_symbols;
};

/* False if the file has no V8; or one that we cannot read, and then a line about it goes to `warnings`. */
bool v8_build_read(const struct module *module, struct v8_build *build, struct text *warnings);

struct v8_offsets v8_offsets_of(const struct v8_build *build);

/* Returns where the file has V8's own machine code: the interpreter, stubs and built-in functions. */
struct function_range v8_builtins(struct v8_build *build);
