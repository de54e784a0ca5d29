#!/usr/bin/env bats
# What the tracing tools do when things go wrong around them.
# shellcheck disable=SC1091,SC2034,SC2153 # helpers/together.bash has the other end of these variables

load helpers/common
load helpers/together

@test "five tools at once on one target each see all of its work" {
    start_medley
    start_tools -p "$MEDLEY"
    tell "plain 60"
    finish_tools
    for_each_tool expect_work 60 plain
    for_each_tool expect_line log ' 0 lost'
}

# sample_under_probes PROGRAM: its `tick` has an entry and a return probe of another tool's.
sample_under_probes() {
    cp "$FIXTURES/probed/$1" .
    start_gated "$1" "./$1" gate ticks 100000000
    local target=$! mode
    start trace -p $target "./$1:tick (0)" "r:./$1:tick (0)" &>"$1.log"
    wait_until grep -qs ready "$1.log"
    open_gate "$1"
    for mode in fp auto; do
        run_tool profile -f -U -F 999 --unwind $mode -p $target 1
        expect_stack 'ticks?'
        expect_no_stack '\[(anon\+)?0x\w+\]'
        expect_no_line log 'perf map|in uprobes'
    done
    kill $target
    # The breakpoint leaves the thread one byte on for a moment, which may be past all of `tick`.
    expect_no_stack "!$TRUNCATED" "!$MAIN;ticks(;tick|;\[($1|uprobes)\+0x\w+\])?\$"
    expect_share 0 20 "$TRUNCATED"
}

@test "a thread that is passing through another tool's probes is not taken for a JIT, and has its own callers" {
    sample_under_probes calls
    sample_under_probes calls-O0 # whose probed instruction is a push
}

expect_both_losses() {
    expect_line log ': lost, buffer full: [1-9]'
    [[ $TOOL == trace ]] || expect_line log ': lost, table full: [1-9]'
    expect_line log " lost \([0-9.]+%\)"
    ! counts_calls || expect_equal 1240 "$(counter seen)"
}

# The target RAN so long on a CPU, in a run whose length is from INNER to OUTER. While a hypervisor stalls the CPU,
# that time may grow with no samples taken, but not the 1,240 ms that the target burns. Or the kernel hears of the
# stall, and the time is STOLEN: neither run nor waited.
expect_seen_as_measured() {
    case $TOOL in
    profile | stackbuildid) expect_between $((1240000 * 90 / 100)) $(((RAN + STOLEN) * 120 / 100)) $(($(counter seen) * 1000000 / HZ)) ;;
    offcputime) expect_between $(((INNER - RAN - STOLEN) * 90 / 100)) $((OUTER - RAN * 90 / 100)) $(($(counter seen) / 1000)) ;;
    esac
}

# These two print microseconds.
now() {
    echo "${EPOCHREALTIME/./}"
}

time_on_cpu() {
    echo $(($(cut -d ' ' -f 1 "/proc/$MEDLEY/schedstat") / 1000))
}

HZ=1279 # the samplers' buffers are 2 MiB up to this

overwhelm_tools() {
    local tiny='--hash-storage-size 1 --stack-storage-size 1'
    EXTRA_FLAGS=([profile]="$tiny -F $HZ" [stackbuildid]="$tiny -F $HZ" [offcputime]=$tiny [stackcount]=$tiny [trace]='-b 1')
    start_medley
    OUTER=$(now)
    start_tools -p "$MEDLEY"
    INNER=$(now) RAN=$(time_on_cpu)
    tell "plain 20"
    stop_tools
    start sleep 2
    local pause=$!
    tell "deep 1200"
    wait_for $pause
    resume_tools
    tell "plain 20"
    INNER=$(($(now) - INNER)) RAN=$(($(time_on_cpu) - RAN))
    finish_tools
    OUTER=$(($(now) - OUTER))
}

@test "with tiny tables and buffers, and stopped for two seconds, each tool accounts for every event" {
    overwhelm_tools
    for_each_tool expect_both_losses
}

# bats test_tags=native
@test "and the samples and waits that it then accounts for are those that the target's own times are due" {
    TOOLS=(profile stackbuildid offcputime)
    noting_stolen overwhelm_tools
    for_each_tool expect_seen_as_measured
}

expect_no_stale_name() {
    expect_line log ': overflows of mapping records: [1-9]'
    expect_stack '^medley' 'plugged;castor_plugin;work'
    expect_no_stack '^(meanwhile|afterwards)' castor_plugin
    expect_stack '^afterwards' "$MAIN;obey;plugged;pollux_plugin;work"
    ! counts_calls || expect_between 20 40 "$(samples castor_plugin)"
}

# The flood reaches every tracer on the machine.
# bats test_tags=guest
@test "lost mapping records lead to a fresh snapshot, and to no wrong name" {
    TOOLS=("${UNWINDERS[@]}")
    EXTRA_FLAGS=([profile]='-F 99')
    cp "$FIXTURES"/lib{castor,pollux}.so .
    start_medley
    start_tools -p "$MEDLEY"
    tell "load castor" "plugged 20"
    resume_tools
    tell "plugged 20"
    resume_tools
    stop_tools
    # At first nothing tells the new stacks from those that BPF has learned to count.
    tell flood "load pollux" "plugged 20" "name meanwhile" "plugged 10"
    resume_tools
    tell "name afterwards" "plugged 40"
    finish_tools
    for_each_tool expect_no_stale_name
}

expect_storm_followed() {
    if counts_calls; then
        expect_equal 400 "$(counter seen)"
        expect_share 98 100 "$MAIN;obey;storm;plain;work;mark"
    else
        expect_work 400 'storm;plain'
    fi
}

@test "in a fork storm each child is followed from its first event" {
    start_medley
    start_tools --follow -p "$MEDLEY"
    tell "storm 400"
    finish_tools
    for_each_tool expect_storm_followed
}

give_a_targets_pid_to_a_stranger() {
    source "$HELPERS/together.bash"
    start_gated keeper "$FIXTURES/chain"
    local keeper=$!
    set_next_pid 1000
    start_medley
    start_tools -p "$MEDLEY,$keeper"
    tell "plain 60"
    echo quit >medley.orders
    wait_for "$MEDLEY"

    ln medley stranger
    start_with_pid "$MEDLEY" ./stranger "deep 30"
    wait_for $!
    finish_tools
}

@test "a stranger that gets the pid of a target is not traced" {
    in_pid_namespace give_a_targets_pid_to_a_stranger
    for_each_tool expect_work 60 plain
    for_each_tool expect_no_stack '^stranger|deep'
}

count_two_owners_of_a_pid() {
    local reuse='echo 999 >/proc/sys/kernel/ns_last_pid'
    local twins=(--labels pid -- sh -c "$reuse; first/twin 30; $reuse; second/twin 20; true")
    run_tool stackcount -f -U t:syscalls:sys_enter_clock_nanosleep "${twins[@]}"
    expect_equal '30 20' "$(samples '^pid=1000' castor) $(samples '^pid=1000' pollux)"
    run_tool offcputime -f -U "${twins[@]}"
    expect_stack '^pid=1000' 'castor;nap'
    expect_stack '^pid=1000' 'pollux;nap'
}

@test "two owners of a pid, alike in name and addresses, are counted apart in the kernel" {
    install -D "$FIXTURES/twins/castor" first/twin
    install -D "$FIXTURES/twins/pollux" second/twin
    in_pid_namespace count_two_owners_of_a_pid
}

# code_of PID: prints a checksum of its program's code, as it is in memory.
code_of() {
    perl -e 'open my $maps, "<", "/proc/$ARGV[0]/maps"; open my $memory, "<", "/proc/$ARGV[0]/mem";
        my ($start, $end) = map hex, (join "", <$maps>) =~ /^(\w+)-(\w+) r-x/m;
        sysseek $memory, $start, 0; sysread $memory, my $code, $end - $start or die; print $code' "$1" | cksum
}

# Prints "prog ID", "map ID" and "link ID" for all that the tools hold.
bpf_objects() {
    local pid
    for pid in "${TOOL_PIDS[@]}"; do
        cat /proc/"$pid"/fdinfo/* 2>/dev/null || true
    done | sed -En 's/^(prog|map|link)_id:\s*/\1 /p' | sort -u
}

none_is_loaded() {
    local kind
    for kind in prog map link; do
        bpftool "$kind" show | sed -En "s/^([0-9]+):.*/$kind \1/p"
    done >loaded
    ! grep -qFxf "$1" loaded
}

export -f code_of bpf_objects none_is_loaded

kill_the_tools() {
    source "$HELPERS/together.bash"
    [[ -z ${ONLY-} ]] || TOOLS=("$ONLY")
    start_medley
    local code mounts
    code=$(code_of "$MEDLEY") mounts=$(</proc/self/mountinfo)
    EXTRA_FLAGS=([trace]="r:$MEDLEY_FILE:next_order t:syscalls:sys_enter_clock_nanosleep")
    start_tools -p "$MEDLEY" -o out
    tell "plain 3"
    wait_until has_state S "$MEDLEY"
    bpf_objects >objects
    expect_line objects '^link'
    [[ $code != "$(code_of "$MEDLEY")" ]] || fail "no probe is to be seen"

    signal_tools KILL
    for_each_tool wait_for_tool
    wait_until none_is_loaded objects
    expect_equal "$code" "$(code_of "$MEDLEY")"
    expect_equal "$mounts" "$(</proc/self/mountinfo)"
    expect_equal '' "$(find "${TOOLS[@]}" -type f ! -name log ! -name report)"
    tell "plain 3"
    echo quit >medley.orders
    wait_for "$MEDLEY"
}

@test "kill -9 leaves no probe, BPF object, mount or file, and the target returns from a probed call" {
    in_pid_namespace kill_the_tools
}

# bats test_tags=kernel,guest
@test "nor does it on older kernels, whose probes are perf events" {
    ONLY=trace in_pid_namespace kill_the_tools
}

@test "a command outlives a tool that is killed, and its USDT semaphore is released" {
    cp "$FIXTURES/probed/calls" .
    mkfifo calls.gate
    start_tool env FIXTURE_GATE=calls.gate trace u:./calls:shop:sale -- ./calls sales gate sales
    wait_until grep -qx ready log
    kill -KILL "$TOOL_PID"
    wait_for_tool
    open_gate calls
    wait_until grep -qx 'semaphore 0' log
    expect_line log '^semaphore 1$'
}

expect_no_space() {
    wait_for_tool
    expect_status 1
    expect_line log "^$TOOL: cannot write .*: No space left on device"
}

export -f expect_no_space

write_to_a_full_disk() {
    source "$HELPERS/together.bash"
    mkdir disk
    mount -t tmpfs -o size=64k none disk
    for TOOL in "${TOOLS[@]}" symbolize; do
        echo old >"disk/$TOOL"
        EXTRA_FLAGS+=(["$TOOL"]="-o ../disk/$TOOL")
    done
    start_medley
    start_tools -p "$MEDLEY"
    cat /dev/zero >disk/filler 2>/dev/null || true
    tell "plain 50"
    # trace writes as it goes, and so ends by itself, which frees what it had written.
    wait_until has_ended "${TOOL_PIDS[trace]}"
    cat /dev/zero >>disk/filler 2>/dev/null || true
    kill -INT "${TOOL_PIDS[@]}" 2>/dev/null || true
    for_each_tool expect_no_space

    echo 'main;work 1' >folded
    run_tool symbolize -o disk/symbolize folded
    expect_error 1 'No space left on device'
    rm disk/filler
    expect_equal oldoldoldoldoldold "$(find disk -type f -exec cat {} + | tr -d '\n')"
    tell "plain 1"
}

@test "a full disk is an error that leaves the earlier file, no draft, and the target running" {
    in_pid_namespace write_to_a_full_disk
}

save_symbols_to_a_full_disk() {
    mkdir disk
    mount -t tmpfs -o size=4k none disk
    run_tool profile -f -F 999 --save-symbols disk -- "$FIXTURES/chain"
    expect_status 1
    expect_equal '' "$(find disk -type f)"
}

@test "a full disk under --save-symbols spoils the exit status, and not the report" {
    in_mount_namespace save_symbols_to_a_full_disk
    expect_line log '^profile: warning: .*No space left on device'
    expect_chain_in chain
}

@test "a closed pipe ends stackbuildid, offcputime and stackcount quietly" {
    start_medley
    run_into_closed_pipe stackbuildid -q -p "$MEDLEY"
    expect_quiet_end
    run_into_closed_pipe offcputime -q -p "$MEDLEY"
    expect_quiet_end
    run_into_closed_pipe stackcount -q -p "$MEDLEY" ./medley:mark
    expect_quiet_end
}

@test "with stderr closed, or a pipe that nobody reads, the report is whole and has no messages in it" {
    # shellcheck disable=SC2016
    run_tool perl -e 'pipe my $in, my $out; close $in; open STDERR, ">&", $out; exec @ARGV' -- \
        profile -f -F 999 -- "$FIXTURES/chain"
    expect_status 0
    expect_chain_in chain

    start_gated idle "$FIXTURES/chain"
    run_tool sh -c "exec offcputime -f -o out -p $! 1 <&- >&- 2>&-"
    expect_status 0
    expect_line out '^chain;.*;wait_at_gate;'
    expect_no_line out '^offcputime:'
}

has_signalfd() {
    grep -qs '^sigmask:' /proc/"$1"/fdinfo/*
}

@test "SIGTERM ends the wait for a reader of -o" {
    mkfifo pipe
    start profile -o pipe -- touch ran >report 2>log
    TOOL_PID=$!
    wait_until has_signalfd "$TOOL_PID"
    kill -TERM "$TOOL_PID"
    wait_for_tool
    expect_error 1 'cannot write pipe'
    [[ ! -e ran ]]
}

# bats test_tags=guest
@test "a file that would exceed the memory of the tool's cgroup is read in part, and the tool is not killed" {
    with_large_dwarf "$FIXTURES/chain" large
    echo +memory >"$(cgroup_mount)/cgroup.subtree_control"
    make_cgroup
    echo 40M >"$CGROUP/memory.max"
    mkdir "$CGROUP/below"
    run_tool "${IN_CGROUP[@]}" "$CGROUP/below" symbolize -e large "$(symbol_address large middle)"
    expect_status 0
    expect_line report '^middle$'
    expect_line log 'parts of large would take too much memory'
}

@test "symbolize keeps its messages out of the report when stderr is closed, and outlives ulimit -f" {
    printf 'a;b 1\nbad line\n' >input
    run_tool sh -c 'exec symbolize -o out <input 2>&-'
    expect_equal 'a;b 1' "$(<out)"
    seq -f 'main;f%.0f 1' 2000 >input
    run_tool prlimit --fsize=1024 symbolize -o out input
    expect_error 1 'File too large'
    run_tool sh -c 'exec symbolize --help >/dev/full'
    expect_error 1 'No space left'
}

work_without_proc() {
    local middle
    middle=$(symbol_address "$FIXTURES/chain" middle)
    mount -t tmpfs none /proc
    symbolize -q -o out -e "$FIXTURES/chain" "$middle"
    expect_line out '^middle$'
    symupload -q --to store "$FIXTURES/chain"
    expect_equal 1 "$(find store -name '*debug*' | wc -l)"

    run_tool symbolize -o /dev/null -e "$FIXTURES/chain" "$middle"
    expect_error 1 'without /proc'
    run_tool profile -o out -- true
    expect_error 1 '/proc is missing'
    expect_equal '' "$(find . -name '.draft*' -type f)"
}

@test "without /proc, symbolize and symupload work, and a tracing tool says what it lacks" {
    in_mount_namespace work_without_proc
}

expect_kernel_frames_named() {
    expect_stack 'nap;...;do_nanosleep'
    expect_no_stack 'nap' '\[kernel\+0x\w+\]'
}

# bats test_tags=kernel,guest
@test "kernel frames are named, and probes found, where the kernel hides its addresses" {
    fixture_as medley medley
    set_sysctl kernel.kptr_restrict 2
    expect_equal 0000000000000000 "$(head -c 16 /proc/kallsyms)"
    run_tool offcputime -f -- ./medley "plain 10"
    expect_kernel_frames_named
    run_tool stackcount -f 'do_nanosl*' -- ./medley "plain 10"
    expect_kernel_frames_named
}

# run_narrow TOOL ARG...: the fixture's stacks must be marked as cut short, and counted as that.
run_narrow() {
    run_tool "$@" -v -- ./narrow
    expect_status 0
    expect_balanced_counters
    expect_line log ': truncated, 32-bit process: [1-9]'
    [[ $1 != trace ]] || fold_events
    expect_every spin "^narrow;$TRUNCATED;spin"
}

# bats test_tags=x86
@test "a 32-bit process has its innermost frame, marked and counted, or all of them by frame pointer" {
    fixture_as narrow narrow
    ./narrow || skip "this kernel runs no 32-bit programs"
    run_narrow profile -f -F 999
    expect_equal "$(samples "$TRUNCATED")" "$(counter 'truncated, [^:]+')"
    run_narrow offcputime -f
    run_narrow stackcount -f t:sched:sched_switch
    run_narrow trace -U t:sched:sched_switch
    run_tool trace ./narrow:spin -- ./narrow
    expect_status 1
    expect_line log 'narrow is not 64-bit'

    run_tool stackbuildid -f -F 999 -s narrow -- ./narrow
    expect_stack '^narrow;_start;outer;spin'
}
