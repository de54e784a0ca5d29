#include "capture/wait_hooks.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "capture/loader.h"
#include "probe/sites/kernel_sites.h"
#include "probe/sites/tracefs.h"

static const char *const programs[] = {"on_thread_exit", "on_rename", "on_new_thread", "on_wakeup",
                                       "on_switch"};

/* The compiler may have added ".isra.0" or the like. */
static struct error *find_switch_function(struct wait_hooks *hooks)
{
    static const char wanted[] = "finish_task_switch";
    SCOPED(kernel_names) struct kernel_names all = {0};

    TRY(kernel_names_of_functions(&all, -1));
    while (!hooks->switch_function && kernel_names_next(&all))
        if (strcspn(all.name, ".") == strlen(wanted) && has_prefix(all.name, wanted) &&
            !strstr(all.name, ".cold"))
            TRY_ALLOC(hooks->switch_function = strdup(all.name));
    return NULL;
}

struct error *wait_hooks_configure_resume(struct wait_hooks *hooks, struct bpf_object *bpf, bool is_wanted)
{
    struct bpf_program *on_resume = bpf_object__find_program_by_name(bpf, "on_resume");

    /* This looks in the kernel's BTF, which libbpf then has at hand for loading. */
    if (!is_wanted || bpf_program__set_attach_target(on_resume, 0, "sched_exit_tp")) {
        if (is_wanted && kernel_has_kprobes())
            TRY(find_switch_function(hooks));
        hooks->resume = hooks->switch_function ? RESUME_BY_KPROBE : RESUME_NOT_HOOKED;
    }
    bpf_program__set_autoload(on_resume, hooks->resume == RESUME_BY_TRACEPOINT);
    bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, "on_finish_switch"),
                              hooks->resume == RESUME_BY_KPROBE);
    return NULL;
}

struct error *wait_hooks_configure(struct wait_hooks *hooks, struct bpf_object *bpf,
                                   struct wait_settings *settings)
{
    TRY(wait_hooks_configure_resume(hooks, bpf, true));
    bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, "on_wakeup"), settings->by_kind);
    settings->at_switch_out = hooks->resume == RESUME_NOT_HOOKED;
    return NULL;
}

void wait_hooks_omit(struct bpf_object *bpf)
{
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, programs[i]), false);
    bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, "on_resume"), false);
    bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, "on_finish_switch"), false);
    bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, "sweep"), false);
}

struct error *wait_hooks_attach_resume(struct wait_hooks *hooks, const struct bpf_object *bpf)
{
    if (hooks->resume != RESUME_BY_KPROBE)
        return loader_attach(bpf_object__find_program_by_name(bpf, "on_resume"), &hooks->resume_link);
    hooks->resume_link = bpf_program__attach_kprobe(bpf_object__find_program_by_name(bpf, "on_finish_switch"),
                                                    false, hooks->switch_function);
    return hooks->resume_link ? NULL : error_errno(errno, "cannot probe %s", hooks->switch_function);
}

struct error *wait_hooks_attach(struct wait_hooks *hooks, const struct bpf_object *bpf)
{
    TRY_ALLOC(VECTOR_RESERVE(&hooks->links, ARRAY_SIZE(programs)));
    TRY(wait_hooks_attach_resume(hooks, bpf));
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
        struct bpf_link *link = NULL;

        TRY(loader_attach(bpf_object__find_program_by_name(bpf, programs[i]), &link));
        hooks->links.items[hooks->links.count++] = link;
    }
    return loader_attach(bpf_object__find_program_by_name(bpf, "sweep"), &hooks->sweep);
}

void wait_hooks_deinit(struct wait_hooks *hooks)
{
    while (hooks->links.count)
        bpf_link__destroy(hooks->links.items[--hooks->links.count]);
    bpf_link__destroy(hooks->resume_link);
    bpf_link__destroy(hooks->sweep);
    free((void *)hooks->links.items);
    free(hooks->switch_function);
}

const char *wait_hooks_describe(const struct wait_hooks *hooks)
{
    static const char *const descriptions[] = {
        [RESUME_BY_TRACEPOINT] = "on resuming, by tracepoint",
        [RESUME_BY_KPROBE] = "on resuming, by kprobe",
        [RESUME_NOT_HOOKED] = "at switch-out",
    };

    return descriptions[hooks->resume];
}

struct error *sweep_tasks(const struct bpf_link *iterator, struct capture *capture)
{
    AUTO_CLOSE int tasks = bpf_iter_create(bpf_link__fd(iterator));

    for (ssize_t result = 1; result;) {
        char one_target;

        result = tasks < 0 ? -1 : read(tasks, &one_target, 1);
        if (result < 0 && errno != EAGAIN && errno != EINTR)
            return error_errno(errno, "cannot go through the waiting threads");
        TRY(capture_poll(capture, &(uint64_t){0}));
    }
    return NULL;
}
