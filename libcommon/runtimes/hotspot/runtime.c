/* HotSpot: Java's frames are on the native stack, so our copy has them. What they mean is read from the
 * process. */
#include <inttypes.h>

#include "base/file.h"
#include "runtimes/hotspot/jvm.h"
#include "runtimes/hotspot/threads.h"
#include "runtimes/jit_runtime.h"

struct process {
    uint64_t ended_at;  /* or 0 */
    uint64_t looked_at; /* for a VM; UINT64_MAX if none of the files that it has now is one */
    bool has_library;
    enum vm_status status;
    struct jvm jvm;
    struct java_threads threads;
};

struct hotspot {
    const struct runtime_context *context;
    struct frame_names names;
    struct map processes; /* by pid */
    struct map libraries; /* by module: 1, or 2 for a VM */
    struct jvm *in_hand;  /* that of the stack that is being unwound; or NULL */
    bool is_out_of_memory;
    uint64_t last_found;
    uint64_t last_active;
    uint64_t pruned_at;
};

/* Events between an unloading and our look are lost if their code is new, so for a while looks come faster.
 */
#define UNLOADING_INTERVAL (2 * MILLISECOND)
#define UNLOADING_MEMORY SECOND
#define PRUNE_INTERVAL (3 * SECOND)
#define MAX_CACHES_SIZE (8 * MAX_CACHE_SIZE) /* of all JVMs */

static struct error *hotspot_open(const struct runtime_context *context, void **state)
{
    struct hotspot *hotspot = *state = malloc(sizeof(*hotspot));

    TRY_ALLOC(hotspot);
    *hotspot = (struct hotspot){.context = context};
    return NULL;
}

static void process_free(struct process *process)
{
    jvm_deinit(&process->jvm);
    java_threads_deinit(&process->threads);
    free(process);
}

static void hotspot_close(void *state)
{
    AUTO_FREE struct hotspot *hotspot = state;

    MAP_FOR_EACH (slot, &hotspot->processes)
        process_free(slot->value);
    map_deinit(&hotspot->processes);
    map_deinit(&hotspot->libraries);
    frame_names_deinit(&hotspot->names);
}

static bool has_vm_name(const struct module *module)
{
    return jit_runtime_of_file(module->name) == JIT_HOTSPOT;
}

static bool is_vm(struct hotspot *hotspot, const struct module *module)
{
    uintptr_t known = (uintptr_t)map_get(&hotspot->libraries, (uintptr_t)module);

    if (!module->object)
        return has_vm_name(module);
    if (!known) {
        known = 1U + is_hotspot(module->object);
        hotspot->is_out_of_memory |= !map_put(&hotspot->libraries, (uintptr_t)module, (void *)known);
    }
    return known == 2;
}

static void forget_module(void *state, const struct module *module)
{
    map_remove(&((struct hotspot *)state)->libraries, (uintptr_t)module);
}

/* Anyone may read a command line. */
static bool was_told_to_preserve_frame_pointer(int proc, uint32_t pid)
{
    AUTO(stream) FILE *file = file_open_stream(proc, procfs_path(pid, "cmdline").text);
    AUTO_FREE char *argument = NULL;
    bool is_on = false;

    for (size_t size = 0; file && getdelim(&argument, &size, '\0', file) > 0;)
        is_on = !strcmp(argument, "-XX:+PreserveFramePointer") ||
                (is_on && strcmp(argument, "-XX:-PreserveFramePointer") != 0);
    return is_on;
}

static void read_vm(struct hotspot *hotspot, struct process *process, uint32_t pid, const struct frame *start)
{
    const struct object *object = start->module->object;
    struct text *warnings = hotspot->context->warnings;
    struct vm_structs *vm = &process->jvm.vm;
    uint64_t bias;

    process->status = object && object_load_bias(object, start->offset, start->address, &bias)
                          ? vm_structs_read(vm, pid, object, bias)
                      : process_exists(pid) ? VM_REFUSED
                                            : VM_ABSENT;
    if (process->status == VM_READABLE) {
        hotspot->last_found = hotspot->last_active = clock_now();
        jvm_check_unloadings(&process->jvm);
    } else if (process->status == VM_REFUSED) {
        vm->flags.preserves_frame_pointer = was_told_to_preserve_frame_pointer(hotspot->context->proc, pid);
        text_printf(warnings,
                    "the Java frames of process %" PRIu32
                    " cannot be read: that takes CAP_SYS_PTRACE, and its libjvm.so\n",
                    pid);
    } else if (process->status == VM_HIDES_UNLOADINGS) {
        text_printf(warnings,
                    "the Java frames of process %" PRIu32
                    " cannot be read: with Shenandoah, that takes -XX:+UsePerfData\n",
                    pid);
    } else if (process->status == VM_UNKNOWN_VERSION) {
        text_printf(warnings,
                    "process %" PRIu32 " runs Java %" PRIu64
                    "%s, whose frames cannot be read; those of Java " KNOWN_JAVA_VERSIONS " can\n",
                    pid, vm->major_version ?: 8, vm->major_version ? "" : " or older");
    }
}

/* With `by_name`, no other file's symbols are searched. */
static const struct frame *find_library(struct hotspot *hotspot, const struct address_space *space,
                                        bool by_name, struct loaded_modules *modules)
{
    AUTO(error) struct error *error = address_space_list(space, modules);

    hotspot->is_out_of_memory |= !!error;
    VECTOR_FOR_EACH (loaded, modules)
        if ((!by_name || has_vm_name(loaded->start.module)) && is_vm(hotspot, loaded->start.module))
            return &loaded->start;
    return NULL;
}

/* Returns NULL unless the process has a VM, which need not be readable. */
static struct process *find_process(struct hotspot *hotspot, uint32_t pid, const struct address_space *space,
                                    uint64_t time)
{
    struct process *process = map_get(&hotspot->processes, pid);

    if (ARCH_HAS_LINK_REGISTER) /* whose frames we do not know */
        return NULL;
    if (process && process->ended_at && time > process->ended_at) {
        process_free(map_remove(&hotspot->processes, pid));
        hotspot->in_hand = NULL;
    }
    if (!(process = map_get(&hotspot->processes, pid))) {
        if (!(process = calloc(1, sizeof(*process))) || !map_put(&hotspot->processes, pid, process)) {
            hotspot->is_out_of_memory = true;
            free(process);
            return NULL;
        }
        process->jvm = (struct jvm){.context = hotspot->context, .names = &hotspot->names};
    }
    if (process->status == VM_ABSENT && !process->ended_at && time > process->looked_at) {
        AUTO_VECTOR struct loaded_modules modules = {0};
        const struct frame *library = find_library(hotspot, space, false, &modules);

        process->looked_at = library ? clock_now() : UINT64_MAX;
        if ((process->has_library = library))
            read_vm(hotspot, process, pid, library);
    }
    if (time != process->jvm.time)
        process->jvm.vm.reads_left = VM_READ_BUDGET;
    process->jvm.time = time;
    return process->has_library ? process : NULL;
}

#if !ARCH_HAS_LINK_REGISTER
/* Compiled code uses rbp like any register. So unless the VM keeps it, no guess may take over from us. */
static bool step(void *state, struct cursor *cursor, struct runtime_frame *result)
{
    struct hotspot *hotspot = state;
    const struct unwind_request *request = cursor->request;
    struct process *process = cursor->frame.kind == FRAME_ANONYMOUS
                                  ? find_process(hotspot, request->pid, request->space, request->time)
                                  : NULL;

    if (!process)
        return false;

    struct jvm *jvm = &process->jvm;
    struct runtime_frame frame = {.end =
                                      process->status == VM_ABSENT ? STACK_JAVA_FRAME : STACK_GENERATED_CODE};
    if (process->status == VM_READABLE) {
        if (!jvm_has_code_at(jvm, cursor->frame.address))
            return false;
        hotspot->last_active = jvm->time;
        hotspot->in_hand = jvm;
        frame = jvm_step(jvm, cursor);
    }
    if (frame.end && jvm->vm.flags.preserves_frame_pointer)
        return false;
    *result = frame;
    return true;
}
#endif

/* A stack that lacks frames in the middle is not whole. */
static struct error *merge(void *state, struct bytes section __attribute__((unused)),
                           uint32_t max_frames __attribute__((unused)), struct stack *stack)
{
    struct hotspot *hotspot = state;
    struct jvm *jvm = TAKE(hotspot->in_hand);

    TRY_ALLOC(!hotspot->is_out_of_memory && !(jvm && jvm->is_out_of_memory));
    if (jvm && jvm->has_frozen_frames) {
        stack->user_end = stack->user_end ?: STACK_FROZEN_FRAMES;
        jvm->has_frozen_frames = false;
    }
    return NULL;
}

static struct error *name_thread(void *state, const struct event_header *event,
                                 const struct address_space *space, struct text *name)
{
    struct hotspot *hotspot = state;
    struct process *process = find_process(hotspot, event->pid, space, event->time);

    if (!process || process->status != VM_READABLE)
        return NULL;
    hotspot->last_active = event->time;
    return java_threads_name(&process->threads, &process->jvm.vm, hotspot->context->proc, event, name);
}

static void on_thread_named(void *state, const struct process_event *event)
{
    const struct hotspot *hotspot = state;
    struct process *process = map_get(&hotspot->processes, event->pid);

    if (process && process->threads.by_tid.count)
        java_threads_note_renaming(&process->threads, hotspot->context->proc, event->tid, event->time);
}

/* Reads a VM before its first event, so that it is known what has changed since. */
static struct error *on_snapshot(struct hotspot *hotspot, const struct process_event *event)
{
    AUTO_VECTOR struct loaded_modules modules = {0};
    struct process *process = find_library(hotspot, event->space, true, &modules)
                                  ? find_process(hotspot, event->pid, event->space, clock_now())
                                  : NULL;

    return process && process->status == VM_READABLE && hotspot->context->wants_thread_names
               ? java_threads_update(&process->threads, &process->jvm.vm)
               : NULL;
}

static struct error *on_process_event(void *state, const struct process_event *event)
{
    struct hotspot *hotspot = state;
    struct process *process = map_get(&hotspot->processes, event->pid);
    const struct module *module = event->kind == PROCESS_MAPPED ? event->mapping.module : NULL;

    if (module && has_vm_name(module))
        hotspot->last_found = hotspot->last_active = event->time;
    if (event->kind == PROCESS_EVENTS_LOST) {
        MAP_FOR_EACH (slot, &hotspot->processes)
            java_threads_note_loss(&((struct process *)slot->value)->threads, event->lost_until);
    } else if (process && (module || event->kind == PROCESS_SNAPSHOT)) {
        process->looked_at = 0;
    } else if (process && event->kind != PROCESS_MAPPED) {
        process->ended_at = process->ended_at ?: event->time;
        process->jvm.vm.pid = 0;
    }
    return event->kind == PROCESS_SNAPSHOT && event->space ? on_snapshot(hotspot, event) : NULL;
}

static struct error *poll_processes(void *state, bool is_for_report __attribute__((unused)), uint64_t *due)
{
    struct hotspot *hotspot = state;
    AUTO_VECTOR struct pid_list gone = {0};
    const uint64_t now = clock_now();
    size_t cached = 0;

    runtime_poll_soon(hotspot->context, hotspot->last_found, hotspot->last_active, due);
    MAP_FOR_EACH (slot, &hotspot->processes) {
        struct process *process = slot->value;

        if (process->status != VM_READABLE)
            continue;
        if (cached + process->jvm.cache_size > MAX_CACHES_SIZE)
            jvm_forget(&process->jvm);
        cached += process->jvm.cache_size;
        process->jvm.vm.reads_left = VM_READ_BUDGET;
        if (now > process->jvm.unloadings_checked_at + UNLOADING_INTERVAL / 2)
            jvm_check_unloadings(&process->jvm);
        if (process->jvm.unloadings_address && now < process->jvm.epoch_start + UNLOADING_MEMORY)
            *due = MIN(*due, now + UNLOADING_INTERVAL);
        if (hotspot->context->wants_thread_names && now > process->threads.checked_at + RUNTIME_POLL_INTERVAL)
            TRY(java_threads_update(&process->threads, &process->jvm.vm));
    }
    if (now - hotspot->pruned_at < PRUNE_INTERVAL)
        return NULL;
    hotspot->pruned_at = now;
    hotspot->in_hand = NULL;
    MAP_FOR_EACH (slot, &hotspot->processes)
        if (now - ((const struct process *)slot->value)->jvm.time > PRUNE_INTERVAL &&
            !process_exists((uint32_t)slot->key))
            TRY_ALLOC(VECTOR_PUSH(&gone, (uint32_t)slot->key));
    VECTOR_FOR_EACH (pid, &gone)
        process_free(map_remove(&hotspot->processes, *pid));
    return NULL;
}

static const struct wait_rule wait_rules[] = {
    {HELD_UP, .functions = PATTERNS("ObjectMonitor::[eE]nter*", "java.util.concurrent.*Queue.put",
                                    "java.util.concurrent.*Queue.offer", "java.lang.Thread.join",
                                    "java.lang.Process*.waitFor")},
    {IDLE, .functions = PATTERNS("java.util.concurrent.*Queue.take", "java.util.concurrent.*Queue.poll",
                                 "java.util.concurrent.*.getTask", "java.util.concurrent.*.awaitWork",
                                 "java.util.concurrent.*ConditionObject.await*", "java.lang.Object.wait*",
                                 "java.lang.ref.*", "sun.nio.ch.*.accept", "WorkerThread::run*",
                                 "GangWorker::loop*", "G1ConcurrentRefineThread::run_service*", "JLI_Launch",
                                 "os::signal_wait*", "signal_thread_entry*")},
    {0},
};

static struct frame_names *names_of(void *state)
{
    return &((struct hotspot *)state)->names;
}

static struct error *reset(void *state, struct map *moves __attribute__((unused)))
{
    MAP_FOR_EACH (process, &((struct hotspot *)state)->processes)
        MAP_FOR_EACH (blob, &((struct process *)process->value)->jvm.blobs)
            map_deinit(&((struct blob *)blob->value)->frames);
    return NULL;
}

const struct runtime hotspot_runtime = {
    .name = "java",
    .frame_type = "jvm",
    .own_files = {"libjvm", "libjli", "libjava"},
    .sources = {"*.java", "*.kt", "*.scala"},
    .standard_names = PATTERNS("java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala.", "["),
    .wait_rules = wait_rules,
    .sleep_functions = PATTERNS("java.lang.Thread.sleep*"),
    .truncations = {{"Java frame",
                     "the JVM was between two frames, or had just freed code, or exited; a few are normal"},
                    {"frozen frames",
                     "a virtual thread had been parked, and its outer frames were still in the Java heap"}},
    .open = hotspot_open,
    .close = hotspot_close,
    .names = names_of,
    .reset = reset,
    .forget = forget_module,
#if !ARCH_HAS_LINK_REGISTER
    .step = step,
#endif
    .merge = merge,
    .is_same_function = jvm_is_same_function,
    .name_thread = name_thread,
    .on_process_event = on_process_event,
    .on_thread_named = on_thread_named,
    .poll = poll_processes,
};
