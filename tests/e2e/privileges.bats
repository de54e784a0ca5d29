#!/usr/bin/env bats
# The tools as an ordinary user with just the capabilities that wholestack-options(7) lists, and with one too few.
# shellcheck disable=SC2030,SC2031,SC2153 # each test has its own copy of the helpers' variables

load helpers/common
load helpers/together
load helpers/trace

# with CAPABILITY...: sets LAUNCHER, to run a command as nobody with only those.
with() {
    local list
    printf -v list ',+%s' "$@"
    (($#)) || list=
    LAUNCHER=(setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps "-all$list" --ambient-caps "-all$list")
}

# The usual folders may be closed to that user, so the tools are copied to one that is not.
setup_file() {
    OPEN=$(mktemp -d /tmp/wholestack-test.XXXXXX)
    chmod 755 "$OPEN"
    mkdir "$OPEN/bin"
    cp "$BIN"/* "$OPEN/bin"
    export OPEN
}

teardown_file() {
    rm -r "$OPEN"
}

setup() {
    PATH=$OPEN/bin:$PATH
    mkdir -m 755 "$OPEN/$BATS_TEST_NUMBER"
    cd "$OPEN/$BATS_TEST_NUMBER" || return
    fixture_as medley medley
}

# Debian's kernels have a level above 2, which keeps perf events for CAP_SYS_ADMIN.
need_perf_events() {
    (($(sysctl -n kernel.perf_event_paranoid) <= 2)) || skip "kernel.perf_event_paranoid is above 2"
}

# The kernel gives root the /proc files of a process that is not to be dumped.
expect_undumpable() {
    expect_equal '65534 0' "$(stat -c %u "/proc/$TOOL_PID" "/proc/$TOOL_PID/mem" | xargs)"
}

trace_own_medley() {
    with
    start_medley medley "${LAUNCHER[@]}"
    with bpf perfmon
    start_tools -p "$MEDLEY"
    for_each_tool expect_undumpable
    tell "plain 40"
    finish_tools
    for_each_tool expect_work 40 plain
}

@test "CAP_BPF and CAP_PERFMON are enough to sample and time the user's own process, and no tool can be dumped" {
    need_perf_events
    TOOLS=(profile stackbuildid offcputime)
    trace_own_medley
}

@test "they are enough to probe it too, on a kernel that does not ask for CAP_SYS_ADMIN" {
    need_perf_events
    has_kernel_function bpf_uprobe_multi_link_attach || skip "uprobes are perf events here, which may take CAP_SYS_ADMIN"
    TOOLS=(stackcount trace)
    trace_own_medley
}

@test "each tool names the one of the two that it lacks, and does not start its command" {
    for TOOL in "${TOOLS[@]}"; do
        with bpf
        command_for "$TOOL" -- echo ran
        run_tool "${COMMAND[@]}"
        expect_line log "^$TOOL: not permitted to trace without CAP_PERFMON; "
        expect_status 1
        with perfmon
        command_for "$TOOL" -- echo ran
        run_tool "${COMMAND[@]}"
        expect_line log "^$TOOL: not permitted to trace without CAP_BPF; "
        expect_no_line log '^ran'
    done
}

# sample_medley CAPABILITY...: profiles the running one with those, and CAP_BPF and CAP_PERFMON.
sample_medley() {
    with bpf perfmon "$@"
    start_tool "${LAUNCHER[@]}" profile -f -F "$RATE" -p "$MEDLEY"
    tell "plain 40"
    finish_tool INT
}

@test "another user's private program takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH; deleted, one more" {
    need_perf_events
    chmod 700 medley
    start_medley
    sample_medley sys_ptrace
    expect_line log '^profile: warning: .* for lack of CAP_DAC_READ_SEARCH'
    expect_line log 'truncated \([a-z ]+\): (in medley, )?grant the capabilities that the warning names'
    sample_medley sys_ptrace dac_read_search
    TOOL=profile expect_work 40 plain

    cp "$FIXTURES/libcastor.so" .
    tell "load castor"
    rm libcastor.so
    local capability
    for capability in '' checkpoint_restore; do
        with bpf perfmon sys_ptrace dac_read_search $capability
        start_tool "${LAUNCHER[@]}" profile -f -F "$RATE" -p "$MEDLEY"
        tell "plugged 40"
        finish_tool INT
        [[ $capability ]] || expect_line log '^profile: warning: .* for lack of CAP_CHECKPOINT_RESTORE;'
    done
    TOOL=profile expect_work 40 'plugged;castor_plugin'
}

trace_naps_with() {
    with bpf perfmon "$@"
    run_tool "${LAUNCHER[@]}" trace t:syscalls:sys_enter_clock_nanosleep -- ./medley "plain 3"
}

trace_with_and_without_tracefs() {
    mount -t tmpfs none /sys/kernel/tracing
    trace_naps_with dac_read_search
    expect_error 1 CAP_SYS_ADMIN
    trace_naps_with dac_read_search sys_admin
    expect_line log '^trace: 3 events'

    mount -t tracefs none /sys/kernel/tracing
    trace_naps_with dac_read_search
    expect_line log '^trace: 3 events'
}

trace_with_closed_tracefs() {
    mount -t tracefs none /sys/kernel/tracing
    trace_naps_with
    expect_error 1 'CAP_DAC_READ_SEARCH: '
    trace_naps_with sys_admin
    expect_error 1 'CAP_DAC_READ_SEARCH: '
}

@test "a tracepoint takes CAP_SYS_ADMIN unless tracefs is mounted" {
    need_perf_events
    export -f with trace_naps_with
    in_mount_namespace trace_with_and_without_tracefs
}

@test "it takes CAP_DAC_READ_SEARCH where only root may enter tracefs" {
    need_perf_events
    [[ $(unshare --mount sh -c 'mount -t tracefs none /sys/kernel/tracing; stat -c %a /sys/kernel/tracing') == 700 ]] ||
        skip "tracefs is open to other users here"
    export -f with trace_naps_with
    in_mount_namespace trace_with_closed_tracefs
}

@test "root needs CAP_SETUID and CAP_SETGID to find what an IFUNC stands for" {
    local capability
    cp "$(ldd medley | awk '/libc\.so/ { print $3 }')" libc.so.6
    for capability in setuid setgid; do
        run_tool setpriv --bounding-set "-$capability" trace ./libc.so.6:strlen -- true
        expect_status 1
        expect_line log 'strlen.* takes CAP_SETUID and CAP_SETGID'
    done
}

# bats test_tags=kernel,guest
@test "on Debian's kernels, each refusal names the capability that ends it" {
    with bpf perfmon
    set_sysctl kernel.perf_event_paranoid 3
    run_tool "${LAUNCHER[@]}" profile -- true
    expect_error 1 perf_event_paranoid CAP_SYS_ADMIN

    set_sysctl kernel.perf_event_paranoid 2
    set_sysctl kernel.perf_event_mlock_kb 4
    run_tool prlimit --memlock=0: "${LAUNCHER[@]}" profile -- true
    expect_error 1 CAP_IPC_LOCK

    start_medley
    sample_medley ipc_lock
    # Recent kernels show any process's mappings to CAP_PERFMON.
    if "${LAUNCHER[@]}" cat "/proc/$MEDLEY/maps" &>/dev/null; then
        TOOL=profile expect_work 40 plain
    else
        expect_line log '^profile: warning: .* for lack of CAP_SYS_PTRACE'
    fi
    sample_medley sys_ptrace
    TOOL=profile expect_work 40 plain

    run_tool "${LAUNCHER[@]}" trace ./medley:mark -- ./medley "plain 3"
    if ((STATUS != 0)); then
        expect_line log '^trace: cannot probe mark: .*CAP_SYS_ADMIN'
        with sys_admin
        run_tool "${LAUNCHER[@]}" trace ./medley:mark -- ./medley "plain 3"
    fi
    expect_line log '^trace: 3 events'
}
