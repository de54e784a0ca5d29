/* On each hit of a probe, runs its bytecode, and sends the values and stacks of the events that pass. */
#define UPROBE_MAY_SLEEP 1
#include "bpf/probe/calls.h"
#include "bpf/probe/dropped_returns.h"
#include "bpf/probe/probes.h"
#include "bpf/probe/vm_host.h"

/* A call that never returns is evicted eventually. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, struct call);
    __type(value, struct vm_entry);
} entries SEC(".maps");

static __always_inline void set_inputs(const struct hit *hit, __u64 *inputs)
{
    if (hit->hook == BY_UPROBE || hit->hook == BY_KPROBE)
        arch_read_registers((struct registers *)&inputs[INPUT_REGISTER], hit->context);
    if (hit->hook == BY_UPROBE)
        undo_probe_move((struct registers *)&inputs[INPUT_REGISTER], &hit->site->move);
    if (hit->hook == BY_TRACEPOINT)
        inputs[INPUT_RECORD] = (__u64)hit->context;
    for (__u32 i = 0; i < VM_MAX_ARGUMENTS && (hit->hook == BY_FENTRY || hit->hook == BY_FEXIT); i++)
        bpf_get_func_arg(hit->context, i, &inputs[INPUT_ARGUMENT + i]);
    if (hit->hook == BY_FEXIT)
        bpf_get_func_ret(hit->context, &inputs[INPUT_RESULT]);
}

static __always_inline void save_entry(const struct hit *hit, struct probe_workspace *workspace)
{
    const struct call call = identify_call(hit);
    struct vm_entry *entry = &workspace->vm.entry;

    __builtin_memcpy(entry->faults, workspace->probe.output.faults, sizeof(entry->faults));
    __builtin_memcpy(entry->values, workspace->probe.output.values, sizeof(entry->values));
    entry->time = bpf_ktime_get_ns();
    bpf_map_update_elem(&entries, &call, entry, BPF_ANY);
}

static __always_inline void recall_entry(const struct hit *hit, struct vm_state *vm)
{
    const struct call call = identify_call(hit);
    const struct vm_entry *entry = bpf_map_lookup_elem(&entries, &call);

    vm->now = bpf_ktime_get_ns();
    vm->entry.time = 0;
    if (entry) {
        vm->entry = *entry;
        bpf_map_delete_elem(&entries, &call);
    }
}

static __always_inline void send_event(const struct hit *hit, struct stack_source source,
                                       struct probe_workspace *workspace)
{
    const __u32 size = settings.channel.stacks_offset - (__u32)offsetof(struct probe_workspace, probe.site);
    __u64 stacks_size = 0;

    count(COUNTER_SEEN, 1);
    describe_event(&workspace->record.header, hit->task);
    workspace->record.weight = ONE_EVENT;
    workspace->probe.section = (struct section_header){TAG_TOOL, size};
    workspace->probe.site = hit->site_number;
    if (hit->is_plain) {
        send(&workspace->record, sizeof(workspace->record) + sizeof(struct section_header) + size, false);
        return;
    }
    take_trailer((struct stack_source){0}, workspace, hit->task);
    if (settings.stack.kernel || settings.stack.user) {
        gather_stacks(source, stacks_in(workspace), hit->task);
        stacks_size = seal_stacks(source, workspace, hit->task);
    }
    send_record(workspace, stacks_size);
}

static __always_inline void on_probe(const struct hit *hit, struct stack_source source)
{
    struct probe_workspace *workspace = workspace_claim();

    if (!workspace) {
        count(COUNTER_SEEN, hit->site->role != ROLE_SAVE_ENTRY);
        count(COUNTER_NO_WORKSPACE, hit->site->role != ROLE_SAVE_ENTRY);
        return;
    }
    set_inputs(hit, workspace->vm.inputs);
    if (probe_settings.has_entries && hit->site->role == ROLE_EVENT_WITH_ENTRY)
        recall_entry(hit, &workspace->vm);
    if (run_program(workspace, hit->site, source.may_sleep)) {
        if (probe_settings.has_entries && hit->site->role == ROLE_SAVE_ENTRY)
            save_entry(hit, workspace);
        else
            send_event(hit, source, workspace);
    }
    workspace_release(workspace);
}

/* The verifier takes time even for code that the settings rule out, and that is three quarters of
 * on_uprobe. */
SEC("uprobe.s")
int on_plain_uprobe(void *context)
{
    return dispatch(context, BY_UPROBE, true);
}
