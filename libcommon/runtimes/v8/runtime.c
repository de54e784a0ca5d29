/* V8, as in Node.js: its frames are on the native stack, BPF notes their functions, and the rest is read from
 * the process. */
#include <errno.h>
#include <inttypes.h>

#include "runtimes/v8/v8.h"

struct v8 {
    const struct runtime_context *context;
    VECTOR(struct v8_build) builds;
    struct v8_cache cache;
    struct frame_names names;
    struct decoder *decoder;
    uint64_t last_found;
    uint64_t last_active;
    uint64_t time; /* of the event in hand */
    uint32_t reads_left;
    bool has_warned;
};

static struct error *v8_open(const struct runtime_context *context, void **state)
{
    struct v8 *v8 = *state = malloc(sizeof(*v8));

    TRY_ALLOC(v8);
    *v8 = (struct v8){.context = context};
    return NULL;
}

static void v8_close(void *state)
{
    AUTO_FREE struct v8 *v8 = state;

    free(v8->builds.items);
    v8_cache_deinit(&v8->cache);
    frame_names_deinit(&v8->names);
    decoder_free(v8->decoder);
}

static struct error *detect(void *state, const struct module *module, struct runtime_info *file)
{
    struct v8 *v8 = state;
    struct v8_build build;

    if (ARCH_HAS_LINK_REGISTER || !v8_build_read(module, &build, v8->context->warnings))
        return NULL;
    if (!v8->decoder)
        TRY(decoder_new(&v8->decoder));
    build.number = (uint32_t)v8->builds.count + 1;
    TRY_ALLOC(VECTOR_PUSH(&v8->builds, build));
    file->v8 = v8_offsets_of(&build);
    v8->last_found = v8->last_active = clock_now();
    return NULL;
}

static enum coverage attach(const struct runtime_info *file, uint64_t bias __attribute__((unused)),
                            struct runtime_info *process)
{
    if (!file->v8.build)
        return COVERS_NOTHING;
    process->v8 = file->v8;
    return COVERS_STACKS;
}

static void forget(void *state, const struct module *module)
{
    VECTOR_FOR_EACH (build, &((struct v8 *)state)->builds)
        if (build->module == module)
            build->module = NULL;
}

static bool step(void *state, struct cursor *cursor, struct runtime_frame *result)
{
    struct v8 *v8 = state;
    struct v8_cache *cache = &v8->cache;
    struct reader reader = reader_at(cursor->request->sections[RUNTIME_V8], 0);
    struct v8_section header;

    if (!reader.bytes.size)
        return false;
    reader_copy(&reader, &header, sizeof(header));
    if (header.build - 1 >= v8->builds.count)
        return false;
    if (v8->time != cursor->request->time) {
        v8->time = cursor->request->time;
        v8->reads_left = V8_READ_BUDGET;
        v8_cache_make_room(cache);
    }
    v8->last_found = MAX(v8->last_found, header.process); /* that id is a time */
    v8->last_active = MAX(v8->last_active, v8->time);

    struct v8_process process = {
        .heap = {cursor->request->pid, &v8->builds.items[header.build - 1], &v8->reads_left},
        .id = header.process,
        .time = cursor->request->time,
        .closures = reader_take(&reader, reader_left(&reader)),
        .has_dropped_closures = reader.bytes.size + sizeof(struct section_header) > RUNTIME_CAPACITY,
        .context = v8->context,
        .cache = cache,
        .names = &v8->names,
        .decoder = v8->decoder};
#if ARCH_HAS_LINK_REGISTER
    return (void)process, (void)result, false;
#else
    errno = 0;

    const bool is_ours = v8_step(&process, cursor, result);
    if (errno == EPERM && !v8->has_warned) {
        v8->has_warned = true;
        text_printf(v8->context->warnings,
                    "the JavaScript frames of process %" PRIu32
                    " cannot be named: that takes CAP_SYS_PTRACE\n",
                    process.heap.pid);
    }
    return is_ours;
#endif
}

/* V8 writes a kind, a colon, a mark for the tier, the name, a space and the place, as in
 * "JS:*add /srv/cart.js:12:3". */
static bool is_same_function(const struct named_frame *frame, const char *map_name)
{
    const char *own = strcmp(frame->physical.name, "(anonymous)") != 0 ? frame->physical.name : "";
    const char *name = strchr(map_name, ':');

    if (!name)
        return false;
    if (!frame->physical.script && has_prefix(map_name, own) && map_name + strlen(own) == name)
        return true; /* "RegExp:PATTERN" */
    name += 1 + strspn(name + 1, "~^+*'");
    return has_prefix(name, own) && name[strlen(own)] == ' ' && strstr(name, frame->physical.script ?: "");
}

static struct error *poll_sooner(void *state, bool is_for_report __attribute__((unused)), uint64_t *due)
{
    const struct v8 *v8 = state;

    runtime_poll_soon(v8->context, v8->last_found, v8->last_active, due);
    return NULL;
}

static const struct wait_rule wait_rules[] = {
    {HELD_UP, .functions = PATTERNS("node::SyncProcessRunner::*")},
    {IDLE, .functions = PATTERNS("node::inspector::*StartIoThreadMain*")},
    {0},
};

static struct frame_names *names_of(void *state)
{
    return &((struct v8 *)state)->names;
}

static struct error *reset(void *state, struct map *moves __attribute__((unused)))
{
    v8_cache_deinit(&((struct v8 *)state)->cache);
    return NULL;
}

const struct runtime v8_runtime = {
    .name = "javascript",
    .frame_type = "v8js",
    .program = "node",
    .own_files = {"libnode", "libuv"},
    .sources = {"*.js", "*.[mc]js", "*.ts"},
    .wait_rules = wait_rules,
    .truncations = {{"JavaScript frame", "V8 was moving arguments, or deoptimizing; a few are normal"}},
    .open = v8_open,
    .close = v8_close,
    .names = names_of,
    .reset = reset,
    .detect = detect,
    .attach = attach,
    .forget = forget,
    .step = step,
    .is_same_function = is_same_function,
    .poll = poll_sooner,
};
