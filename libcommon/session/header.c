#include "session/header.h"

#include "base/clock.h"

void describe_target(const struct target_spec *target, struct text *text)
{
    const struct pid_list *ids = target->pids.count ? &target->pids : &target->tids;

    if (ids->count) {
        text_append(text, target->pids.count ? "PID [" : "TID [");
        VECTOR_FOR_EACH (id, ids)
            text_printf(text, "%s%u", id == ids->items ? "" : ", ", *id);
        text_append(text, "]");
    } else if (target->names.count) {
        VECTOR_FOR_EACH (name, &target->names) {
            text_append(text, name == target->names.items ? "processes named " : " or ");
            text_append_escaped(text, *name);
        }
    } else if (target->command || target->cgroup) {
        text_append(text, target->command ? "command " : "cgroup ");
        text_append_escaped(text, target->command ? target->command[0] : target->cgroup);
    } else if (target->unit || target->container) {
        text_append(text, target->unit ? "unit " : "container ");
        text_append_escaped(text, target->unit ?: target->container);
    } else {
        text_append(text, !target->only_threads                  ? "all threads"
                          : target->only_threads == USER_THREADS ? "user threads"
                                                                 : "kernel threads");
    }
    if (target->tree)
        text_append(text, " and descendants");
}

void describe_run(const struct options *options, const char *remark, struct text *header)
{
    const struct stack_options *stacks = &options->stacks;

    text_printf(header, " by %s stack%s",
                !stacks->kernel ? "user"
                : !stacks->user ? "kernel"
                                : "user + kernel",
                remark);
    if (options->duration)
        text_printf(header, " for %.13g secs.\n", (double)options->duration / SECOND);
    else
        text_append(header, "... Hit Ctrl-C to end.\n");
}
