/* profile: samples what the CPUs are running, and counts the stacks. */
#include "cli/options.h"
#include "session/sampling.h"

#include "profile.skel.h"

static const struct command_line command_line = {
    .tool = "profile",
    .operands = "[DURATION] [-- COMMAND [ARG...]]",
    .help =
        "Sample what the CPUs are running, and count the stacks. They are whole even for stripped programs "
        "with no frame pointers, and for processes that have exited.\v"
        "Examples:\n"
        "  {prefix}profile 10                        the whole system, for 10 seconds\n"
        "  {prefix}profile -p 185                    one process, until Ctrl-C or its end\n"
        "  {prefix}profile -F 999 -- xz -k big.tar   a command, from its first instruction\n"
        "  {prefix}profile -f 30 | flamegraph.pl > cpu.svg\n"
        "  {prefix}profile -f --labels comm,tid --where thread_name=worker -p 185 10",
    .groups = (const struct argp *const[]){&target_options, &thread_options, &sampling_options,
                                           &duration_operand, &short_symbols_option, STACK_COUNTING_OPTIONS,
                                           &push_options, &sampling_service_options, &verbose_option, NULL},
};

DEFINE_AUTO_SKELETON(profile_bpf)

/* Only for processes that can be looked at first: a new one's first samples would come without them. */
static bool may_put_off_walkers(const struct target_spec *target, int proc)
{
    const struct pid_list *ids = target->tids.count ? &target->tids : &target->pids;

    VECTOR_FOR_EACH (id, ids)
        if (seems_to_need_walker(proc, *id))
            return false;
    return ids->count && !target->follow && !target->tree;
}

/* The shortest that will do, since start-up time is mostly the verifier's. */
static struct bpf_program *choose_program(const struct session *session, const struct profile_bpf *bpf)
{
    const struct options *options = session->options;

    if (options->stacks.unwinding != UNWIND_AUTO || options_label_needs(options).application)
        return bpf->progs.on_sample;
    return may_put_off_walkers(&options->target, target_proc(session->target)) ? bpf->progs.on_native_sample
                                                                               : bpf->progs.on_plain_sample;
}

static struct error *profile(struct session *session)
{
    AUTO(profile_bpf) struct profile_bpf *bpf = profile_bpf__open_opts(&session->loading.options);

    TRY_ALLOC(bpf);

    struct bpf_program *program = choose_program(session, bpf);
    struct capture_request request = CAPTURE_REQUEST(bpf);

    bpf_program__set_autoload(bpf->progs.on_sample, false);
    bpf_program__set_autoload(bpf->progs.on_plain_sample, false);
    bpf_program__set_autoload(bpf->progs.on_native_sample, false);
    bpf_program__set_autoload(program, true);
    request.successor = program == bpf->progs.on_native_sample ? bpf->progs.on_plain_sample : NULL;
    return sampling_run(session, request, &bpf->bss->sampling_stride, program);
}

int main(int argc, char **argv)
{
    struct options options = options_for(command_line.tool);

    return tool_main(&command_line, argc, argv, &options, profile);
}
