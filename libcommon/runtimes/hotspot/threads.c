#include "runtimes/hotspot/threads.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "process/procfs.h"

enum {
    MAX_THREADS = 16384,
    MAX_NAME_LENGTH = 4096,
    MAX_FIELDS_SIZE = 4096,
    COMPACT_KLASS_SHIFT = 42, /* in the mark word */
    MARK_FORWARDED = 3,       /* its lowest bits, once the object has been copied */
    T_BYTE = 8,
};

#define AFTERLIFE (3 * SECOND) /* its last events may still be on their way */
#define RESTLESS_TIME SECOND

struct java_thread {
    uint64_t address; /* of its JavaThread */
    uint64_t listed_at, read_at;
    struct text name;
    struct time_span seen;  /* with that name, each time; `from` is 0 if it may have another */
    uint64_t first_read_at; /* just before that; a renaming from then on may have replaced the name */
    uint64_t renamed_at;    /* unknown to the kernel; or 0 */
    uint64_t trusted_from;
    char kernel_name[NAME_SIZE]; /* beside that name; "" until it is needed */
};

static void thread_free(struct java_thread *thread)
{
    text_deinit(&thread->name);
    free(thread);
}

void java_threads_deinit(struct java_threads *threads)
{
    MAP_FOR_EACH (slot, &threads->by_tid)
        thread_free(slot->value);
    map_deinit(&threads->by_tid);
    map_deinit(&threads->inner_tids);
}

struct field {
    uint32_t name_index, offset;
};

/* Until Java 21, six 16-bit numbers, of which the last two have the offset above a 2-bit tag. Then five
 * compressed ones, and one more for each of three flags. */
static struct field next_field(const struct vm_structs *vm, struct reader *fields)
{
    uint32_t numbers[6] = {0};

    if (vm_has(vm, KLASS_FIELDS)) {
        for (size_t i = 0; i < 6; i++)
            numbers[i] = reader_u16(fields);
        return (struct field){numbers[1], (numbers[5] << 16 | numbers[4]) >> 2};
    }
    for (size_t i = 0; i < 5; i++)
        numbers[i] = vm_compressed_number(vm, fields);
    for (int optional = __builtin_popcount(numbers[4] & 0x15); optional; optional--)
        vm_compressed_number(vm, fields);
    return (struct field){numbers[0], numbers[2]};
}

/* Returns the offset of a field in the objects of a well-known class, or 0. */
static uint64_t find_field(struct vm_structs *vm, enum vm_field class, const char *wanted)
{
    const uint64_t klass = vm_field(vm, 0, class), pool = vm_field(vm, klass, KLASS_POOL);
    const uint64_t array = vm_field(vm, klass, vm_has(vm, KLASS_FIELDS) ? KLASS_FIELDS : KLASS_FIELD_STREAM);
    struct reader fields = reader_at(vm_copy(vm, array, (uint8_t[MAX_FIELDS_SIZE]){0}, MAX_FIELDS_SIZE), 0);
    uint32_t count = reader_u32(&fields) / 6;

    if (!vm_has(vm, KLASS_FIELDS)) {
        count = vm_compressed_number(vm, &fields);
        vm_compressed_number(vm, &fields); /* of the VM's own, which follow */
    }
    for (; count && !fields.failed; count--) {
        const struct field field = next_field(vm, &fields);
        SCOPED(text) struct text name = {0};

        if (vm_pool_symbol(vm, pool, field.name_index, &name) && !strcmp(text_string(&name), wanted))
            return field.offset;
    }
    return 0;
}

/* Generational ZGC has its colours below the address, which starts above the one of bits 12 to 15 that is
 * set. The older one maps each colour of an address to the same memory. */
static uint64_t without_colour(const struct vm_structs *vm, uint64_t pointer)
{
    if (!vm->flags.has_generational_zgc)
        return pointer;
    return pointer & 0xf000 ? pointer >> (__builtin_ctzll(pointer & 0xf000) + 1) : 0;
}

/* ZGC mends a pointer to what it has moved only on its next use, and by then another object may be at the old
 * address. Returns the colours that such a pointer may have. Java 21 has both ZGCs. */
static uint64_t bad_colours(struct vm_structs *vm)
{
    const bool is_older = !vm->flags.has_generational_zgc;

    if (!vm->flags.has_zgc)
        return 0;

    const uint64_t globals =
        vm_field(vm, 0, is_older && vm_has(vm, OLDER_ZGC_GLOBALS) ? OLDER_ZGC_GLOBALS : ZGC_GLOBALS);
    return vm_word(vm, vm_field(vm, globals, is_older ? OLDER_ZGC_BAD_COLOURS : ZGC_BAD_COLOURS))
               ?: UINT64_MAX;
}

/* Adds the pointer's bits to `colours`. */
static uint64_t reference_at(struct vm_structs *vm, uint64_t address, uint64_t *colours)
{
    const uint64_t word = vm_word(vm, address);

    *colours |= word;
    return vm->flags.has_compressed_oops
               ? vm_field(vm, 0, OOP_BASE) + ((uint64_t)(uint32_t)word << vm_field(vm, 0, OOP_SHIFT) % 64)
               : without_colour(vm, word);
}

/* Returns 0 for the old copy of an object that a collector has moved. */
static uint64_t klass_of(struct vm_structs *vm, uint64_t object)
{
    uint64_t header[2];

    if (vm_copy(vm, object, header, sizeof(header)).size != sizeof(header) ||
        (header[0] & MARK_FORWARDED) == MARK_FORWARDED)
        return 0;
    if (!vm->flags.has_compressed_klasses)
        return header[1];

    const uint64_t narrow =
        vm->flags.has_compact_headers ? header[0] >> COMPACT_KLASS_SHIFT : (uint32_t)header[1];
    return vm_field(vm, 0, KLASS_BASE) + (narrow << vm_field(vm, 0, KLASS_SHIFT) % 64);
}

/* A String has a byte[] of Latin-1, or of UTF-16 if its coder is 1. */
static bool read_string(const struct java_threads *threads, struct vm_structs *vm, uint64_t string,
                        uint64_t array, struct text *text)
{
    const uint64_t layout = vm_field(vm, klass_of(vm, array), KLASS_LAYOUT);
    const uint64_t length_offset = vm->flags.has_compact_headers      ? 8
                                   : vm->flags.has_compressed_klasses ? 12
                                                                      : 16;
    const uint32_t size = (uint32_t)vm_word(vm, array + length_offset);
    const size_t width = 1 + (vm_word(vm, string + threads->string_coder) & 1);
    uint16_t buffer[MAX_NAME_LENGTH];

    /* An array's layout is negative, and has the type of its elements and the size of its header. */
    if (klass_of(vm, string) != vm_field(vm, 0, STRING_KLASS) || (int64_t)layout >= 0 ||
        (uint8_t)(layout >> 8) != T_BYTE || size > width * MAX_NAME_LENGTH ||
        vm_copy(vm, array + (uint8_t)(layout >> 16), buffer, size).size != size)
        return false;
    for (size_t i = 0; width == 1 && i < size; i++)
        text_append_code_point(text, ((const uint8_t *)buffer)[i]);
    text_append_utf16(text, buffer, width == 2 ? size / width : 0);
    return true;
}

static uint32_t tid_of(struct vm_structs *vm, uint64_t thread)
{
    return (uint32_t)vm_field(vm, vm_field(vm, thread, THREAD_OS_THREAD), OS_THREAD_ID);
}

static uint64_t object_of(struct vm_structs *vm, uint64_t thread)
{
    const uint64_t handle = vm_field(vm, thread, THREAD_OBJECT);

    return without_colour(vm, vm_has(vm, HANDLE_OBJECT) ? vm_word(vm, handle) : handle);
}

enum reading {
    UNREAD,
    DOUBTFUL, /* it may be some other String */
    CERTAIN,
};

/* Objects may move meanwhile, so the way to the name is followed again afterwards. */
static enum reading read_name(const struct java_threads *threads, struct vm_structs *vm, uint64_t thread,
                              struct text *name)
{
    uint64_t colours = 0;
    const uint64_t bad = bad_colours(vm), object = object_of(vm, thread);
    const uint64_t string = reference_at(vm, object + threads->thread_name, &colours);
    const uint64_t array = reference_at(vm, string + threads->string_value, &colours);

    if (!read_string(threads, vm, string, array, name) || !klass_of(vm, object) ||
        vm_word(vm, object + threads->thread_address) != thread ||
        reference_at(vm, string + threads->string_value, &colours) != array ||
        reference_at(vm, object + threads->thread_name, &colours) != string ||
        object_of(vm, thread) != object)
        return UNREAD;
    /* The first thread's name is seldom used, and the kernel does not have it. */
    return colours & (bad | bad_colours(vm)) && strcmp(text_string(name), "main") != 0 ? DOUBTFUL : CERTAIN;
}

static struct error *refresh(const struct java_threads *threads, struct vm_structs *vm, uint32_t tid,
                             struct java_thread *thread)
{
    SCOPED(text) struct text name = {0};
    const uint64_t now = thread->read_at = clock_now();
    const enum reading reading = read_name(threads, vm, thread->address, &name);

    if (reading == UNREAD || tid_of(vm, thread->address) != tid)
        return NULL;
    TRY_ALLOC(!name.failed);
    if (thread->seen.from && !strcmp(text_string(&name), text_string(&thread->name))) {
        thread->seen.until = now;
        return NULL;
    }
    if (thread->seen.from && reading == DOUBTFUL)
        return NULL;

    /* Unknown to the kernel, a name that keeps changing may go there and back between two looks. */
    thread->trusted_from =
        thread->seen.from && thread->renamed_at + RESTLESS_TIME > now ? now + RESTLESS_TIME : 0;
    thread->renamed_at = thread->seen.from ? now : 0;
    thread->first_read_at = now;
    thread->seen = (struct time_span){.from = reading == CERTAIN ? clock_now() : 0, .until = now};
    thread->kernel_name[0] = '\0';
    text_clear(&thread->name);
    text_append(&thread->name, text_string(&name));
    TRY_ALLOC(!thread->name.failed);
    return NULL;
}

static struct error *add_thread(struct java_threads *threads, struct vm_structs *vm, uint64_t address)
{
    const uint32_t tid = tid_of(vm, address);
    struct java_thread *thread = map_get(&threads->by_tid, tid);

    if (!thread && threads->by_tid.count >= MAX_THREADS)
        return NULL;
    if (!thread) {
        AUTO_FREE struct java_thread *fresh = calloc(1, sizeof(*fresh));

        TRY_ALLOC(fresh && map_put(&threads->by_tid, tid, fresh));
        thread = TAKE(fresh);
    }
    if (thread->address != address)
        *thread = (struct java_thread){.address = address, .name = thread->name};
    thread->listed_at = threads->listed_at;
    return thread->seen.from ? NULL : refresh(threads, vm, tid, thread);
}

static struct error *forget_ended(struct java_threads *threads)
{
    AUTO_VECTOR struct pid_list ended = {0};

    MAP_FOR_EACH (slot, &threads->by_tid) {
        const struct java_thread *thread = slot->value;

        if (MAX(thread->listed_at, thread->read_at) + AFTERLIFE < threads->listed_at)
            TRY_ALLOC(VECTOR_PUSH(&ended, (uint32_t)slot->key));
    }
    VECTOR_FOR_EACH (tid, &ended)
        thread_free(map_remove(&threads->by_tid, *tid));
    if (ended.count || threads->inner_tids.count > MAX_THREADS) {
        map_deinit(&threads->inner_tids);
        threads->inner_tids = (struct map){0};
    }
    return NULL;
}

struct error *java_threads_update(struct java_threads *threads, struct vm_structs *vm)
{
    const uint64_t list = vm_field(vm, 0, THREAD_LIST), count = vm_field(vm, 0, THREAD_COUNT);
    const uint64_t items = vm_field(vm, list, THREAD_LIST_ITEMS);
    /* The newest thread is at one end. */
    const uint64_t newest =
        vm_has(vm, THREAD_NEXT) ? list : vm_word(vm, items + (count - 1) * sizeof(uint64_t));
    const uint64_t state = hash_word(count) ^ tid_of(vm, newest);
    uint64_t thread = 0;

    threads->checked_at = clock_now();
    if (state == threads->list_state || !vm_field(vm, 0, THREAD_KLASS))
        return NULL;
    if (!threads->thread_name || !threads->thread_address || !threads->string_value ||
        !threads->string_coder) {
        threads->thread_name = find_field(vm, THREAD_KLASS, "name");
        threads->thread_address = find_field(vm, THREAD_KLASS, "eetop");
        threads->string_value = find_field(vm, STRING_KLASS, "value");
        threads->string_coder = find_field(vm, STRING_KLASS, "coder");
    }
    threads->listed_at = threads->checked_at;
    for (uint64_t i = 0; i < MIN(count, MAX_THREADS); i++) {
        thread = !vm_has(vm, THREAD_NEXT) ? vm_word(vm, items + i * sizeof(uint64_t))
                 : i                      ? vm_field(vm, thread, THREAD_NEXT)
                                          : list;
        TRY(add_thread(threads, vm, thread));
    }
    /* A list that was too long for one event is gone on with at the next. */
    threads->list_state = vm->reads_left ? state : 0;
    return forget_ended(threads);
}

/* The VM gives the kernel a character beyond 16 bits as two surrogates, so the comparison ends there. */
static bool starts_with_kernel_name(const char *name, const char *kernel_name)
{
    size_t length = 0;

    while (length < NAME_SIZE - 1 && name[length] && name[length] == kernel_name[length])
        length++;
    return length == NAME_SIZE - 1 || name[length] == kernel_name[length] ||
           ((uint8_t)name[length] >= 0xf0 && (uint8_t)kernel_name[length] == 0xed);
}

static void read_kernel_name(int proc, uint32_t tid, char name[NAME_SIZE])
{
    AUTO(stream) FILE *file = file_open_stream(proc, procfs_path(tid, "comm").text);

    if (file && fgets(name, NAME_SIZE, file))
        name[strcspn(name, "\n")] = '\0';
}

static bool had_name(struct java_thread *thread, int proc, const struct event_header *event)
{
    const char *name = text_string(&thread->name);
    const bool is_throughout = thread->seen.from &&
                               event->time >= MAX(thread->seen.from, thread->trusted_from) &&
                               event->time <= thread->seen.until;

    if (thread->seen.until && strlen(name) < NAME_SIZE - 1 && !strncmp(name, event->thread_name, NAME_SIZE))
        return true;
    if (!is_throughout || starts_with_kernel_name(name, event->thread_name))
        return is_throughout;
    /* The kernel does not hear of the main thread's names, nor of those that one thread gives another. */
    if (!thread->kernel_name[0])
        read_kernel_name(proc, event->tid, thread->kernel_name);
    return !strncmp(thread->kernel_name, event->thread_name, NAME_SIZE);
}

/* Returns a thread's id in its own pid namespace, or 0. */
static uint32_t inner_tid(struct java_threads *threads, int proc, uint32_t tid)
{
    uint32_t inner = (uint32_t)(uintptr_t)map_get(&threads->inner_tids, tid);

    if (!inner && (inner = procfs_status_id(proc, tid, "NSpid:", 0)))
        (void)!map_put(&threads->inner_tids, tid, (void *)(uintptr_t)inner); /* or it is read again */
    return inner;
}

static void doubt_name(struct java_thread *thread, uint64_t time)
{
    if (thread && time >= thread->first_read_at)
        thread->seen.from = thread->read_at = 0;
}

void java_threads_note_renaming(struct java_threads *threads, int proc, uint32_t tid, uint64_t time)
{
    doubt_name(map_get(&threads->by_tid, inner_tid(threads, proc, tid)), time);
}

void java_threads_note_loss(struct java_threads *threads, uint64_t until)
{
    MAP_FOR_EACH (slot, &threads->by_tid)
        doubt_name(slot->value, until);
}

struct error *java_threads_name(struct java_threads *threads, struct vm_structs *vm, int proc,
                                const struct event_header *event, struct text *name)
{
    if (event->time > threads->checked_at)
        TRY(java_threads_update(threads, vm));

    const uint32_t tid = inner_tid(threads, proc, event->tid);
    struct java_thread *thread = tid ? map_get(&threads->by_tid, tid) : NULL;
    if (thread && event->time > thread->read_at)
        TRY(refresh(threads, vm, tid, thread));
    if (thread && had_name(thread, proc, event))
        text_append(name, text_string(&thread->name));
    return NULL;
}
