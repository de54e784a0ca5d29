#include "capture/overhead.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "capture/hooks.h"
#include "probe/sites/emulation.h"

enum {
    /* In nanoseconds. These two serve until hits are many, and where we may not probe ourselves. */
    USUAL_EMULATED_PRICE = 2400,
    USUAL_STEPPED_PRICE = 8500,
    KERNEL_HOOK_PRICE = 100,

    MANY_HITS = 1000,
    TRIAL_ROUNDS = 7,
    TRIAL_CALLS = 32,
};

void overhead_deinit(struct overhead *overhead)
{
    free(overhead->usage);
}

static bool shares_breakpoint(const struct attachment *a, const struct attachment *b)
{
    return a->user.module == b->user.module && a->user.file_offset == b->user.file_offset;
}

/* Probes at one place share their traps. A return probe traps at the entry too, if no other does. */
static enum trap_kind trap_of(const struct attachments *sites, const struct attachment *site)
{
    bool has_entry_probe = false;

    if (site->kind != ATTACH_UPROBE)
        return TRAP_KERNEL_HOOK;
    VECTOR_FOR_EACH (other, sites) {
        if (!shares_breakpoint(site, other))
            continue;
        if (other < site && other->is_return == site->is_return)
            return TRAP_SHARED;
        has_entry_probe |= !other->is_return;
    }
    if (!site->is_return)
        return emulation_covers(&site->user) ? TRAP_EMULATED : TRAP_STEPPED;
    if (has_entry_probe)
        return TRAP_RETURN;
    return emulation_covers(&site->user) ? TRAP_EMULATED_AND_RETURN : TRAP_STEPPED_AND_RETURN;
}

void overhead_assign_traps(struct plan *plan)
{
    for (size_t i = 0; i < plan->sites.count; i++)
        plan->sites.items[i].trap = trap_of(&plan->attachments, &plan->attachments.items[i]);
}

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static uint64_t median_time_of_call(void (*function)(void))
{
    uint64_t times[TRIAL_ROUNDS];

    for (size_t round = 0; round < TRIAL_ROUNDS; round++) {
        const uint64_t start = clock_now();

        for (int i = 0; i < TRIAL_CALLS; i++)
            function();
        times[round] = (clock_now() - start) / TRIAL_CALLS;
    }
    qsort(times, TRIAL_ROUNDS, sizeof(*times), by_value);
    return times[TRIAL_ROUNDS / 2];
}

/* Times a probe on code of our own, or returns 0. Closing one is slow, so it is closed with the others. */
static uint64_t time_trap(struct probe_links *links, bool is_emulated)
{
    const struct bytes code = trial_function(is_emulated);
    AUTO_CLOSE int file = memfd_create("trial", MFD_CLOEXEC);

    if (write(file, code.data, code.size) != (ssize_t)code.size)
        return 0;

    void (*const function)(void) = mmap(NULL, code.size, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    if (function == MAP_FAILED)
        return 0;

    AUTO_CLOSE int breakpoint = hook_breakpoint(file, 0, 0, (uint32_t)gettid());
    const uint64_t price = breakpoint < 0 ? 0 : median_time_of_call(function);
    munmap(function, code.size);
    if (breakpoint >= 0 && VECTOR_PUSH(&links->trials, breakpoint))
        take_fd(&breakpoint);
    return price;
}

/* A return takes a system call or, before Linux 6.11, a trap: from 0.4 to 1 times an emulated hit. */
static void set_prices(uint64_t *prices, uint64_t emulated, uint64_t stepped)
{
    prices[TRAP_KERNEL_HOOK] = KERNEL_HOOK_PRICE;
    prices[TRAP_EMULATED] = emulated ?: USUAL_EMULATED_PRICE;
    prices[TRAP_STEPPED] = stepped ?: USUAL_STEPPED_PRICE;
    prices[TRAP_RETURN] = prices[TRAP_EMULATED] / 2;
    prices[TRAP_EMULATED_AND_RETURN] = prices[TRAP_EMULATED] + prices[TRAP_RETURN];
    prices[TRAP_STEPPED_AND_RETURN] = prices[TRAP_STEPPED] + prices[TRAP_RETURN];
}

static void calibrate(struct overhead *overhead, struct probe_links *links, const struct probe_usage *usage)
{
    uint64_t traps = 0;

    for (uint32_t cpu = 0; cpu < possible_cpu_count(); cpu++)
        for (size_t kind = TRAP_EMULATED; kind < TRAP_KIND_COUNT; kind++)
            traps += usage[cpu].hits[kind];
    overhead->is_calibrated = traps >= MANY_HITS;
    if (overhead->is_calibrated)
        set_prices(overhead->prices, time_trap(links, true), time_trap(links, false));
    else
        set_prices(overhead->prices, 0, 0);
}

static uint64_t cost_between(const struct overhead *overhead, const struct probe_usage *before,
                             const struct probe_usage *after)
{
    uint64_t cost = (after->sampled_time - before->sampled_time) * HITS_PER_TIMED_HIT;

    for (size_t kind = 0; kind < TRAP_KIND_COUNT; kind++)
        cost += (after->hits[kind] - before->hits[kind]) * overhead->prices[kind];
    return cost;
}

struct error *overhead_update(struct overhead *overhead, struct probe_links *links)
{
    const uint32_t cpus = possible_cpu_count(), key = 0;
    AUTO_FREE struct probe_usage *usage = calloc(cpus, sizeof(*usage));
    uint64_t most = 0;

    if (!overhead->usage)
        overhead->usage = calloc(cpus, sizeof(*usage));
    TRY_ALLOC(usage && overhead->usage);
    if (bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(*links->skeleton->obj, "probe_usage"), &key,
                            usage))
        return error_errno(errno, "cannot read the counts of hits");
    if (!overhead->is_calibrated)
        calibrate(overhead, links, usage);
    for (uint32_t cpu = 0; cpu < cpus; cpu++) {
        const uint64_t cost = cost_between(overhead, &overhead->usage[cpu], &usage[cpu]);

        overhead->total += cost;
        most = MAX(most, cost);
        overhead->usage[cpu] = usage[cpu];
    }
    overhead->busiest += most;
    return NULL;
}
