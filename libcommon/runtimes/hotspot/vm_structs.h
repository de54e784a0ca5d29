/*
 * A running HotSpot VM's description of its own structures: the tables gHotSpotVMStructs and gHotSpotVMTypes,
 * which it exports for debuggers. They hold relocated pointers, so they are read from the process.
 */
#pragma once

#include "base/reader.h"
#include "base/text.h"
#include "elf/object.h"

/* The members that we read, each with the places where releases have had it. Stacks need all of the first
 * group. */
/* clang-format off */
#define VM_FIELDS(X) \
    X(VERSION_MAJOR,            "Abstract_VM_Version::_vm_major_version") \
    X(CALL_STUB_RETURN,         "StubRoutines::_call_stub_return_address") \
    X(INTERPRETER_CODE,         "AbstractInterpreter::_code") \
    X(QUEUE_BUFFER,             "StubQueue::_stub_buffer") \
    X(QUEUE_END,                "StubQueue::_queue_end") \
    X(CODELET_SIZE,             "InterpreterCodelet::_size") \
    X(CODELET_DESCRIPTION,      "InterpreterCodelet::_description") \
    X(CODE_HEAPS,               "CodeCache::_heaps") \
    X(ARRAY_LENGTH,             "GrowableArrayBase::_len GenericGrowableArray::_len") \
    X(ARRAY_DATA,               "GrowableArray<int>::_data") \
    X(HEAP_MEMORY,              "CodeHeap::_memory") \
    X(HEAP_SEGMENT_MAP,         "CodeHeap::_segmap") \
    X(HEAP_SEGMENT_SHIFT,       "CodeHeap::_log2_segment_size") \
    X(SPACE_LOW,                "VirtualSpace::_low_boundary") \
    X(SPACE_HIGH,               "VirtualSpace::_high_boundary") \
    X(BLOCK_USED,               "HeapBlock::Header::_used") \
    X(BLOB_NAME,                "CodeBlob::_name") \
    X(BLOB_SIZE,                "CodeBlob::_size") \
    X(BLOB_FRAME_SIZE,          "CodeBlob::_frame_size") \
    X(BLOB_CODE,                "CodeBlob::_code_begin CodeBlob::_code_offset") \
    X(NMETHOD_METHOD,           "CompiledMethod::_method nmethod::_method") \
    X(NMETHOD_COMPILE_ID,       "nmethod::_compile_id") \
    X(NMETHOD_VERIFIED_ENTRY,   "nmethod::_verified_entry_point nmethod::_verified_entry_offset") \
    X(NMETHOD_STUBS,            "nmethod::_stub_offset") \
    X(NMETHOD_DEOPT,            "CompiledMethod::_deopt_handler_begin nmethod::_deopt_handler_offset") \
    X(NMETHOD_DEOPT_MH,         "CompiledMethod::_deopt_mh_handler_begin nmethod::_deopt_mh_handler_offset") \
    X(NMETHOD_ORIGINAL_PC,      "nmethod::_orig_pc_offset") \
    X(NMETHOD_PC_DESCS,         "nmethod::_scopes_pcs_offset") \
    X(NMETHOD_SCOPES,           "CompiledMethod::_scopes_data_begin nmethod::_scopes_data_offset") \
    X(PC_DESC_PC,               "PcDesc::_pc_offset") \
    X(PC_DESC_SCOPE,            "PcDesc::_scope_decode_offset") \
    X(METHOD_CONST,             "Method::_constMethod") \
    X(CONST_POOL,               "ConstMethod::_constants") \
    X(CONST_FLAGS,              "ConstMethod::_flags ConstMethod::_flags._flags") \
    X(CONST_CODE_SIZE,          "ConstMethod::_code_size") \
    X(CONST_NAME_INDEX,         "ConstMethod::_name_index") \
    X(CONST_SIGNATURE_INDEX,    "ConstMethod::_signature_index") \
    X(POOL_HOLDER,              "ConstantPool::_pool_holder") \
    X(POOL_LENGTH,              "ConstantPool::_length") \
    X(KLASS_NAME,               "Klass::_name") \
    X(SYMBOL_LENGTH,            "Symbol::_length") \
    X(SYMBOL_BODY,              "Symbol::_body") \
    X(JAVA_HEAP,                "Universe::_collectedHeap") \
    X(JAVA_HEAP_COLLECTIONS,    "CollectedHeap::_total_collections") \
    X(PERF_DATA,                "PerfMemory::_prologue") \
    X(PERF_FIRST_ENTRY,         "PerfDataPrologue::entry_offset") \
    X(PERF_ENTRY_COUNT,         "PerfDataPrologue::num_entries") \
    X(PERF_ENTRY_SIZE,          "PerfDataEntry::entry_length") \
    X(PERF_ENTRY_NAME,          "PerfDataEntry::name_offset") \
    X(PERF_ENTRY_VALUE,         "PerfDataEntry::data_offset") \
    X(SIZEOF_HEAP_BLOCK,        "HeapBlock") \
    X(SIZEOF_PC_DESC,           "PcDesc") \
    X(SIZEOF_CONST_METHOD,      "ConstMethod") \
    X(SIZEOF_POOL,              "ConstantPool") \
    \
    X(POOL_FILE_INDEX,          "ConstantPool::_source_file_name_index") \
    X(KLASS_FILE_INDEX,         "InstanceKlass::_source_file_name_index") \
    X(NMETHOD_DEPENDENCIES,     "nmethod::_dependencies_offset") \
    X(NMETHOD_METADATA,         "nmethod::_metadata_offset") \
    X(NMETHOD_IMMUTABLE_DATA,   "nmethod::_immutable_data") \
    X(BLOB_MUTABLE_DATA,        "CodeBlob::_mutable_data") \
    X(BLOB_RELOCATION_SIZE,     "CodeBlob::_relocation_size") \
    \
    X(FLAGS,                    "JVMFlag::flags Flag::flags") \
    X(FLAG_COUNT,               "JVMFlag::numFlags Flag::numFlags") \
    X(FLAG_NAME,                "JVMFlag::_name Flag::_name") \
    X(FLAG_VALUE,               "JVMFlag::_addr Flag::_addr") \
    X(SIZEOF_FLAG,              "JVMFlag Flag") \
    \
    X(THREAD_LIST,              "ThreadsSMRSupport::_java_thread_list Threads::_thread_list") \
    X(THREAD_COUNT,             "Threads::_number_of_threads") \
    X(THREAD_LIST_ITEMS,        "ThreadsList::_threads") \
    X(THREAD_NEXT,              "JavaThread::_next") \
    X(THREAD_OBJECT,            "JavaThread::_threadObj") \
    X(THREAD_OS_THREAD,         "JavaThread::_osthread Thread::_osthread") \
    X(OS_THREAD_ID,             "OSThread::_thread_id") \
    X(HANDLE_OBJECT,            "OopHandle::_obj") \
    X(OOP_BASE,                 "Universe::_narrow_oop._base CompressedOops::_narrow_oop._base CompressedOops::_base") \
    X(OOP_SHIFT,                "Universe::_narrow_oop._shift CompressedOops::_narrow_oop._shift CompressedOops::_shift") \
    X(KLASS_BASE,               "Universe::_narrow_klass._base CompressedKlassPointers::_narrow_klass._base " \
                                "CompressedKlassPointers::_base") \
    X(KLASS_SHIFT,              "Universe::_narrow_klass._shift CompressedKlassPointers::_narrow_klass._shift " \
                                "CompressedKlassPointers::_shift") \
    X(ZGC_GLOBALS,              "ZGlobalsForVMStructs::_instance_p") \
    X(OLDER_ZGC_GLOBALS,        "XGlobalsForVMStructs::_instance_p") \
    X(ZGC_BAD_COLOURS,          "ZGlobalsForVMStructs::_ZPointerLoadBadMask") \
    X(OLDER_ZGC_BAD_COLOURS,    "ZGlobalsForVMStructs::_ZAddressBadMask XGlobalsForVMStructs::_XAddressBadMask") \
    X(KLASS_LAYOUT,             "Klass::_layout_helper") \
    X(KLASS_POOL,               "InstanceKlass::_constants") \
    X(KLASS_FIELDS,             "InstanceKlass::_fields") \
    X(KLASS_FIELD_STREAM,       "InstanceKlass::_fieldinfo_stream") \
    X(STRING_KLASS,             WELL_KNOWN_KLASS("String")) \
    X(THREAD_KLASS,             WELL_KNOWN_KLASS("Thread"))

#define WELL_KNOWN_KLASS(name) \
    "SystemDictionary::_well_known_klasses[SystemDictionary::" name "_klass_knum] " \
    "vmClasses::_klasses[static_cast<int>(vmClassID::" name "_klass_knum)]"
/* clang-format on */

#define AS_ENUMERATOR(name, places) name,
enum vm_field {
    VM_FIELDS(AS_ENUMERATOR) VM_FIELD_COUNT,
    FIRST_OPTIONAL_FIELD = POOL_FILE_INDEX,
};

/* The -XX options that change what we read. */
struct vm_flags {
    bool preserves_frame_pointer;
    bool describes_all_code;
    bool has_counters;
    bool has_compressed_oops;
    bool has_compressed_klasses;
    bool has_compact_headers;
    bool has_shenandoah;
    bool has_zgc;
    bool has_generational_zgc;
};

/* What one event may cost, whatever the process has put in its memory. */
#define VM_READ_BUDGET 100000

struct vm_structs {
    uint32_t pid;        /* 0 once that is another program's, so that nothing more is read */
    uint32_t reads_left; /* of VM_READ_BUDGET */
    uint64_t major_version;
    struct vm_flags flags;
    struct vm_member {
        uint64_t offset; /* for a static one, its address; for a type, its size */
        uint8_t size;    /* 0 if this release lacks it */
        bool is_signed;
    } fields[VM_FIELD_COUNT];
};

#define KNOWN_JAVA_VERSIONS "11, 17, 21 and 25"

enum vm_status {
    VM_ABSENT, /* or not yet started, or gone */
    VM_REFUSED,
    VM_UNKNOWN_VERSION,
    VM_HIDES_UNLOADINGS,
    VM_READABLE,
};

/* Whether the file is such a VM. */
bool is_hotspot(const struct object *object);

/* `library` is that file, loaded with `bias`. */
enum vm_status vm_structs_read(struct vm_structs *vm, uint32_t pid, const struct object *library,
                               uint64_t bias);

static inline uint64_t vm_offset(const struct vm_structs *vm, enum vm_field field)
{
    return vm->fields[field].offset;
}

static inline bool vm_has(const struct vm_structs *vm, enum vm_field field)
{
    return vm->fields[field].size;
}

/* Returns a member of a structure that has been copied, or 0. */
uint64_t vm_field_in(const struct vm_structs *vm, struct bytes copy, enum vm_field field);

/* These read the process, and give 0 or no bytes where they cannot. A static member's `base` is 0. */
uint64_t vm_field(struct vm_structs *vm, uint64_t base, enum vm_field field);
uint64_t vm_word(struct vm_structs *vm, uint64_t address);
struct bytes vm_copy(struct vm_structs *vm, uint64_t address, void *buffer, size_t size);
const char *vm_string(struct vm_structs *vm, uint64_t address, char *buffer, size_t size);

/* These append a Symbol's text: by its address, and by its index in a ConstantPool. False if there is none.
 */
bool vm_symbol(struct vm_structs *vm, uint64_t symbol, struct text *text);
bool vm_pool_symbol(struct vm_structs *vm, uint64_t pool, uint64_t index, struct text *text);

/* Reads a number of a CompressedReadStream: six bits more with each byte, until one is below 192. */
uint32_t vm_compressed_number(const struct vm_structs *vm, struct reader *stream);
