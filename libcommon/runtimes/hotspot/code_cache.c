/* Finds the blob that holds an address, and knows when what was read of the VM may no longer hold. */
#include "base/hash.h"
#include "runtimes/hotspot/jvm.h"

/* Code that is read for the first time may have replaced other code, unnoticed, so it does not serve older
 * events. */
#define LONGEST_BACKLOG (3 * SECOND)

enum {
    MAX_HEAPS = 8,
    MAX_PERF_COUNTERS = 1024,
    MAX_CODELETS = 1024,
    MAX_HEADER_SIZE = 512,
    MAX_BLOB_SIZE = 64 << 20,
    MAX_PC_DESCS_SIZE = 1 << 20,
    MAX_FRAME_WORDS = 1 << 17,
    MAX_SEGMENT_HOPS = 4096,
    FIRST_WITHOUT_SWEEPER = 20,
    FREE_SEGMENT = 0xff,
};

/* The blob that a segment was last seen to be part of; all zeros if that was then seen to have gone. */
struct owner {
    uint64_t start;
    uint64_t identity;
};

static void blob_free(struct blob *blob)
{
    if (!blob)
        return;
    free(blob->pc_descs.items);
    map_deinit(&blob->frames);
    free(blob);
}

DEFINE_AUTO(blob)

void jvm_forget(struct jvm *jvm)
{
    MAP_FOR_EACH (slot, &jvm->blobs)
        blob_free(slot->value);
    map_deinit(&jvm->blobs);
    map_deinit_with_values(&jvm->owners);
    map_deinit_with_values(&jvm->methods);
    jvm->blobs = jvm->owners = jvm->methods = (struct map){0};
    jvm->cache_size = 0;
    jvm->epoch_start = clock_now();
}

void jvm_deinit(struct jvm *jvm)
{
    jvm_forget(jvm);
    free(jvm->heaps.items);
    free(jvm->codelets.items);
}

static void read_heaps(struct jvm *jvm)
{
    struct vm_structs *vm = &jvm->vm;
    const uint64_t array = vm_field(vm, 0, CODE_HEAPS), count = vm_field(vm, array, ARRAY_LENGTH);

    for (uint64_t i = 0; i < MIN(count, MAX_HEAPS); i++) {
        const uint64_t heap = vm_word(vm, vm_field(vm, array, ARRAY_DATA) + i * sizeof(uint64_t));
        const uint64_t memory = heap + vm_offset(vm, HEAP_MEMORY);

        jvm->is_out_of_memory |= !VECTOR_PUSH(
            &jvm->heaps, (struct code_heap){vm_field(vm, memory, SPACE_LOW), vm_field(vm, memory, SPACE_HIGH),
                                            vm_field(vm, heap + vm_offset(vm, HEAP_SEGMENT_MAP), SPACE_LOW),
                                            vm_field(vm, heap, HEAP_SEGMENT_SHIFT) % 32});
    }
}

static void read_codelets(struct jvm *jvm)
{
    struct vm_structs *vm = &jvm->vm;
    const uint64_t queue = vm_field(vm, 0, INTERPRETER_CODE);
    uint64_t start = vm_field(vm, queue, QUEUE_BUFFER);
    const uint64_t end = start + vm_field(vm, queue, QUEUE_END);

    for (size_t i = 0; start < end && i < MAX_CODELETS; i++) {
        char text[64];
        const char *description = vm_string(vm, vm_field(vm, start, CODELET_DESCRIPTION), text, sizeof(text));
        const struct codelet codelet = {start, start + vm_field(vm, start, CODELET_SIZE),
                                        strstr(description, "method entry point") ? CODELET_METHOD_ENTRY
                                        : strstr(description, "return entry points") ||
                                                has_prefix(description, "deoptimization entry")
                                            ? CODELET_RETURN_ENTRY
                                            : CODELET_OTHER};

        jvm->is_out_of_memory |= codelet.kind && !VECTOR_PUSH(&jvm->codelets, codelet);
        start = codelet.end;
    }
}

/* They are set up before any of the VM's code runs, and never move. */
static const struct code_heap *find_heap(struct jvm *jvm, uint64_t address)
{
    if (!jvm->heaps.count)
        read_heaps(jvm);
    VECTOR_FOR_EACH (heap, &jvm->heaps)
        if (address >= heap->start && address < heap->end)
            return heap;
    return NULL;
}

bool jvm_has_code_at(struct jvm *jvm, uint64_t address)
{
    return find_heap(jvm, address);
}

enum codelet_kind jvm_codelet_at(const struct jvm *jvm, uint64_t address)
{
    VECTOR_FOR_EACH (codelet, &jvm->codelets)
        if (address >= codelet->start && address < codelet->end)
            return codelet->kind;
    return CODELET_OTHER;
}

/* Each byte of the segment map says how many segments to go back, until one is 0. Returns 0 if the memory is
 * free. */
static uint64_t find_start(struct vm_structs *vm, const struct code_heap *heap, uint64_t address)
{
    uint64_t segment = (address - heap->start) >> heap->segment_shift;
    uint8_t back;

    for (size_t i = 0; i < MAX_SEGMENT_HOPS; i++, segment -= back) {
        if (!vm_copy(vm, heap->segment_map + segment, &back, 1).size || back == FREE_SEGMENT ||
            back > segment)
            break;
        if (!back)
            return heap->start + (segment << heap->segment_shift) + vm_offset(vm, SIZEOF_HEAP_BLOCK);
    }
    return 0;
}

/* Returns no bytes if the blob has been freed. */
static struct bytes read_header(struct vm_structs *vm, uint64_t start, uint8_t buffer[MAX_HEADER_SIZE])
{
    const uint64_t before = vm_offset(vm, SIZEOF_HEAP_BLOCK);
    const struct bytes block = vm_copy(vm, start - before, buffer, MAX_HEADER_SIZE);
    struct reader reader = reader_at(block, before);

    return reader_take(&reader, vm_field_in(vm, block, BLOCK_USED) ? reader_left(&reader) : 0);
}

static uint64_t identity_of(const struct vm_structs *vm, struct bytes header, enum blob_kind kind)
{
    const uint64_t common =
        hash_word(hash_word(vm_field_in(vm, header, BLOB_NAME)) ^ vm_field_in(vm, header, BLOB_SIZE));

    return kind == BLOB_NMETHOD ? hash_word(common ^ vm_field_in(vm, header, NMETHOD_COMPILE_ID)) ^
                                      vm_field_in(vm, header, NMETHOD_METHOD)
                                : common;
}

/* A member that was once a pointer may now be a narrower offset from `base`. */
static uint64_t address_in(const struct vm_structs *vm, struct bytes header, enum vm_field field,
                           uint64_t base)
{
    return vm_field_in(vm, header, field) + (vm->fields[field].size < sizeof(uint64_t) ? base : 0);
}

/* Those that have no scope, such as the sentinels at each end, are left out. */
static bool read_pc_descs(struct jvm *jvm, struct blob *blob, uint64_t start, uint64_t end)
{
    struct vm_structs *vm = &jvm->vm;
    const uint64_t stride = vm_offset(vm, SIZEOF_PC_DESC);

    if (end - start > MAX_PC_DESCS_SIZE)
        return false;

    AUTO_FREE uint8_t *table = malloc(end - start + 1);
    const size_t count = (end - start) / stride;
    if (!jvm_note_allocation(jvm, table && VECTOR_RESERVE(&blob->pc_descs, count),
                             count * sizeof(struct pc_desc)) ||
        vm_copy(vm, start, table, end - start).size != end - start)
        return false;
    for (struct reader reader = reader_at((struct bytes){table, end - start}, 0);
         reader_left(&reader) >= stride;) {
        const struct bytes entry = reader_take(&reader, stride);
        const struct pc_desc desc = {(uint32_t)vm_field_in(vm, entry, PC_DESC_PC),
                                     (uint32_t)vm_field_in(vm, entry, PC_DESC_SCOPE)};

        if (desc.scope)
            blob->pc_descs.items[blob->pc_descs.count++] = desc;
    }
    return true;
}

static bool read_nmethod(struct jvm *jvm, struct bytes header, struct blob *blob)
{
    const struct vm_structs *vm = &jvm->vm;
    const bool has_tables_apart = vm_has(vm, NMETHOD_IMMUTABLE_DATA);
    const uint64_t tables = has_tables_apart ? vm_field_in(vm, header, NMETHOD_IMMUTABLE_DATA) : blob->start;

    blob->method = vm_field_in(vm, header, NMETHOD_METHOD);
    blob->verified_entry = address_in(vm, header, NMETHOD_VERIFIED_ENTRY, blob->code);
    blob->stubs = address_in(vm, header, NMETHOD_STUBS, blob->start);
    blob->deopt_handlers[0] = address_in(vm, header, NMETHOD_DEOPT, blob->start);
    blob->deopt_handlers[1] = address_in(vm, header, NMETHOD_DEOPT_MH, blob->start);
    blob->original_pc_offset = vm_field_in(vm, header, NMETHOD_ORIGINAL_PC);
    blob->scopes = address_in(vm, header, NMETHOD_SCOPES, tables);
    blob->metadata = has_tables_apart ? vm_field_in(vm, header, BLOB_MUTABLE_DATA) +
                                            vm_field_in(vm, header, BLOB_RELOCATION_SIZE)
                                      : address_in(vm, header, NMETHOD_METADATA, tables);
    return read_pc_descs(jvm, blob, address_in(vm, header, NMETHOD_PC_DESCS, tables),
                         has_tables_apart ? blob->scopes
                                          : address_in(vm, header, NMETHOD_DEPENDENCIES, tables));
}

static enum blob_kind kind_by_name(const char *name)
{
    if (!strcmp(name, "nmethod") || !strcmp(name, "native nmethod"))
        return BLOB_NMETHOD;
    if (!strcmp(name, "Interpreter"))
        return BLOB_INTERPRETER;
    return strstr(name, "adapters") || strstr(name, "vtable chunks") || !strcmp(name, "InlineCacheBuffer")
               ? BLOB_ADAPTER
               : BLOB_STUB;
}

static struct blob *read_blob(struct jvm *jvm, uint64_t start)
{
    struct vm_structs *vm = &jvm->vm;
    const uint64_t now = clock_now();
    const struct bytes header = read_header(vm, start, (uint8_t[MAX_HEADER_SIZE]){0});
    const uint64_t size = vm_field_in(vm, header, BLOB_SIZE),
                   frame_words = vm_field_in(vm, header, BLOB_FRAME_SIZE);

    if (!size || size > MAX_BLOB_SIZE || jvm->cache_size > 2 * MAX_CACHE_SIZE)
        return NULL;

    AUTO(blob) struct blob *blob = calloc(1, sizeof(*blob));
    if (!jvm_note_allocation(jvm, blob, sizeof(*blob)))
        return NULL;
    blob->kind =
        kind_by_name(vm_string(vm, vm_field_in(vm, header, BLOB_NAME), blob->name, sizeof(blob->name)));
    jvm->has_read_more = true;
    blob->start = start;
    blob->end = start + size;
    blob->code = address_in(vm, header, BLOB_CODE, start);
    blob->frame_size = frame_words <= MAX_FRAME_WORDS ? frame_words * sizeof(uint64_t) : 0;
    blob->identity = identity_of(vm, header, blob->kind);
    blob->valid_from =
        MAX(jvm->epoch_start, blob->kind == BLOB_NMETHOD ? now - MIN(now, LONGEST_BACKLOG) : 0);
    blob->read_at = blob->checked_at = now;
    /* The interpreter runs only once all of it has been generated. */
    if (blob->kind == BLOB_INTERPRETER && !jvm->codelets.count)
        read_codelets(jvm);
    if (!jvm->call_stub_return)
        jvm->call_stub_return = vm_field(vm, 0, CALL_STUB_RETURN);
    if (!blob->name[0] || (blob->kind == BLOB_NMETHOD && !read_nmethod(jvm, header, blob)) ||
        !jvm_note_allocation(jvm, map_put(&jvm->blobs, start, blob), MAP_ENTRY_SIZE))
        return NULL;
    return TAKE(blob);
}

bool jvm_still_has_blob(struct jvm *jvm, const struct blob *blob)
{
    return identity_of(&jvm->vm, read_header(&jvm->vm, blob->start, (uint8_t[MAX_HEADER_SIZE]){0}),
                       blob->kind) == blob->identity;
}

static bool is_unchanged(struct jvm *jvm, struct blob *blob)
{
    if (MAX(jvm->time, jvm->epoch_start) <= blob->checked_at)
        return true;

    const uint64_t now = clock_now();
    if (!jvm_still_has_blob(jvm, blob))
        return false;
    blob->checked_at = now;
    return true;
}

/* Sets `is_replaced` if one was known there, and has gone. */
static struct blob *known_blob(struct jvm *jvm, uint64_t start, bool *is_replaced)
{
    struct blob *blob = map_get(&jvm->blobs, start);

    if (!blob || is_unchanged(jvm, blob))
        return blob;
    blob_free(map_remove(&jvm->blobs, start));
    *is_replaced = true;
    return NULL;
}

static uint64_t count_collections(struct vm_structs *vm)
{
    return vm_field(vm, vm_field(vm, 0, JAVA_HEAP), JAVA_HEAP_COLLECTIONS);
}

/* Returns the time from which no event can have been in the code that `blob` has replaced. Without a sweeper,
 * running code is freed only by a collection that starts later. */
static uint64_t replaced_by(struct jvm *jvm, const struct blob *blob)
{
    struct vm_structs *vm = &jvm->vm;

    return vm->major_version >= FIRST_WITHOUT_SWEEPER && !vm->flags.has_shenandoah &&
                   count_collections(vm) == jvm->collections
               ? MIN(jvm->collections_since, blob->read_at)
               : blob->read_at;
}

/* Returns the one that is there now. */
static struct blob *current_blob(struct jvm *jvm, const struct code_heap *heap, uint64_t address)
{
    const uint64_t segment = address >> heap->segment_shift << heap->segment_shift;
    const struct owner *owner = map_get(&jvm->owners, segment);
    bool is_replaced = false;
    struct blob *blob = owner ? known_blob(jvm, owner->start, &is_replaced) : NULL;

    if (!blob || blob->identity != owner->identity) {
        const uint64_t start = find_start(&jvm->vm, heap, address);

        if (!start || !(blob = known_blob(jvm, start, &is_replaced) ?: read_blob(jvm, start)))
            return NULL;
        if (is_replaced || (owner && owner->start && owner->identity != blob->identity)) {
            const uint64_t time = replaced_by(jvm, blob);

            blob->valid_from = MAX(blob->valid_from, time);
        }
        free(map_remove(&jvm->owners, segment));

        AUTO_FREE struct owner *fresh = malloc(sizeof(*fresh));
        if (!jvm_note_allocation(jvm, fresh && map_put(&jvm->owners, segment, fresh),
                                 sizeof(*fresh) + MAP_ENTRY_SIZE))
            return NULL;
        *TAKE(fresh) = (struct owner){start, blob->identity};
    }
    return blob;
}

struct blob *jvm_find_blob(struct jvm *jvm, uint64_t address)
{
    const struct code_heap *heap = find_heap(jvm, address);
    struct blob *blob = heap ? current_blob(jvm, heap, address) : NULL;

    if (blob && jvm->time >= blob->valid_from)
        return address >= blob->code && address < blob->end ? blob : NULL;
    jvm->has_met_lost_code |= !!blob;
    return NULL;
}

/* What was read since the last look may be from before the unloading or after it, or part of each. */
static void doubt_latest_reads(struct jvm *jvm)
{
    MAP_FOR_EACH (slot, &jvm->methods) {
        struct method *method = slot->value;

        if (method->checked_at >= jvm->unloadings_checked_at)
            method->valid_from = jvm->epoch_start;
    }
    MAP_FOR_EACH (slot, &jvm->blobs) {
        struct blob *blob = slot->value;

        if (blob->read_at >= jvm->unloadings_checked_at)
            blob->valid_from = jvm->epoch_start;
        map_deinit(&blob->frames);
        blob->frames = (struct map){0};
    }
}

/* So that there is no doubt about the code that takes its place later. */
static void forget_unloaded_code(struct jvm *jvm)
{
    MAP_FOR_EACH (slot, &jvm->owners) {
        struct owner *owner = slot->value;

        if (owner->start && !known_blob(jvm, owner->start, &(bool){false}))
            *owner = (struct owner){0};
    }
}

/* It is among the counters that jstat shows, unless -XX:-UsePerfData has turned those off. */
static uint64_t find_count_of_unloadings(struct vm_structs *vm)
{
    const uint64_t prologue = vm_field(vm, 0, PERF_DATA), count = vm_field(vm, prologue, PERF_ENTRY_COUNT);
    uint64_t entry = prologue + vm_field(vm, prologue, PERF_FIRST_ENTRY);

    for (uint64_t i = 0; i < MIN(count, MAX_PERF_COUNTERS);
         i++, entry += vm_field(vm, entry, PERF_ENTRY_SIZE))
        if (!strcmp(vm_string(vm, entry + vm_field(vm, entry, PERF_ENTRY_NAME), (char[32]){0}, 32),
                    "java.cls.unloadedClasses"))
            return entry + vm_field(vm, entry, PERF_ENTRY_VALUE);
    return 0;
}

/* A class that has a frame can be unloaded only by a collection that starts later, so those can stand in. */
void jvm_check_unloadings(struct jvm *jvm)
{
    struct vm_structs *vm = &jvm->vm;
    const uint64_t now = clock_now();

    /* The VM makes this counter before it generates its first stubs. */
    if (!jvm->unloadings_checked_at)
        jvm->unloadings_address = find_count_of_unloadings(vm);

    const uint64_t collections = count_collections(vm);
    const uint64_t count = jvm->unloadings_address ? vm_word(vm, jvm->unloadings_address) : collections;
    if (count != jvm->unloadings) {
        jvm->epoch += count - jvm->unloadings == 1 || collections - jvm->collections <= 1 ? 1 : 2;
        jvm->epoch_start = clock_now();
        if (jvm->has_read_more)
            doubt_latest_reads(jvm);
        if (jvm->unloadings_address)
            forget_unloaded_code(jvm);
    }
    jvm->unloadings = count;
    if (collections != jvm->collections)
        jvm->collections_since = clock_now();
    jvm->collections = collections;
    jvm->unloadings_checked_at = now;
    jvm->has_read_more = false;
}

size_t blob_find_pc_desc(const struct blob *blob, uint64_t address)
{
    size_t low = 0, high = blob->pc_descs.count;

    while (low < high) {
        const size_t middle = (low + high) / 2;

        if (blob->pc_descs.items[middle].pc_offset < address - blob->code)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool blob_describes(const struct blob *blob, uint64_t address)
{
    const size_t index = blob_find_pc_desc(blob, address);

    return index < blob->pc_descs.count && blob->pc_descs.items[index].pc_offset == address - blob->code;
}
