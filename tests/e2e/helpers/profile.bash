# Shorthands for the tests of profile. Fast sampling lets the fixtures be brief.

# sample ARG...: runs profile to a good end, with folded output.
sample() {
    run_tool profile -f -F "$RATE" "$@"
    expect_status 0
}

# start_sampling ARG...: the same in the background. Returns once the probes are live.
start_sampling() {
    start_tool profile -f -F "$RATE" "$@"
}

ticks_of() {
    cut -d ' ' -f 14 "/proc/$1/stat"
}

# has_used PID TICKS: of CPU time, in user mode.
has_used() {
    (($(ticks_of "$1") >= $2))
}

# sample_running COMMAND...: once it has printed a line. Its generated code can be read for as long as the tool runs.
sample_running() {
    rm -f out
    start "$@" >out
    local target=$!
    wait_until test -s out
    start_sampling -U -F $((RATE * 5)) -p $target
    wait_until has_used $target $(($(ticks_of $target) + 20))
    finish_tool INT
    kill $target
}

# All its threads sleep, so it has told BPF of any runtime that its targets have loaded by now.
tool_has_caught_up() {
    ! grep -qs '^State:.[RD]' "/proc/$TOOL_PID"/task/*/status
}

# For a target that goes on until it is killed, and so may get any share of a CPU in a given time:
#
#     start_gathering ARG...; gather PATTERN...; gather PATTERN...; finish_tool INT
start_gathering() {
    start_tool profile -f -F $((RATE * 4)) --interval 100ms "$@"
}

# gather PATTERN...: returns once there are plenty of such samples in the report.
gather() {
    wait_until has_samples $((10 * ENOUGH)) "$@"
}

# Returns once there are so many samples that a share of 0.4% would not pass for 1%.
gather_for_percent() {
    wait_until has_samples 2000
}

# has_samples COUNT PATTERN...: if not, it leaves the CPU to the target for a while.
has_samples() {
    (($(samples "${@:2}") >= $1)) || ! sleep 0.1
}

# watch_target PID TOOL ARG...: the tool attaches to the gated process "target", and runs until that exits.
watch_target() {
    start_tool "${@:2}" -p "$1"
    open_gate target
    wait_for "$1"
    finish_tool
}
