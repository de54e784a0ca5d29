# Several tools at once on the fixture `medley`. Each works in a folder of its name, with its `log` and `report`.
# shellcheck disable=SC2034 # the tests read these variables

# The last one has no use for a target's mappings.
UNWINDERS=(profile offcputime stackcount trace)
TOOLS=("${UNWINDERS[@]}" stackbuildid)

# What each tool is started under, and what else it is told.
LAUNCHER=()
declare -gA EXTRA_FLAGS=() TOOL_PIDS=()

# start_medley [NAME [LAUNCHER...]]: a copy of its own, since it gets probes. Its pid is in $MEDLEY.
start_medley() {
    local name=${1:-medley}
    [[ -e $name ]] || fixture_as "$name" medley
    mkfifo -m 666 "$name.orders"
    : >"$name.out"
    # shellcheck disable=SC2016
    start "${@:2}" sh -c 'exec "./$0" <>"$0.orders"' "$name" >>"$name.out"
    MEDLEY=$! MEDLEY_FILE=$PWD/$name
    tell "plain 0"
}

has_lines() {
    (($(wc -l <"$1") >= $2))
}

# tell ORDER...: returns once the latest medley has carried them out.
tell() {
    local answers
    answers=$(wc -l <"$MEDLEY_FILE.out")
    printf '%s\n' "$@" >"$MEDLEY_FILE.orders"
    wait_until has_lines "$MEDLEY_FILE.out" $((answers + $#))
}

# command_for TOOL ARG...: sets the array COMMAND, for a report with stacks and a log with counters.
command_for() {
    local program=${MEDLEY_FILE:-$PWD/medley} extra
    read -ra extra <<<"${EXTRA_FLAGS[$1]-}"
    case $1 in
    profile) COMMAND=(-v -f -F "$RATE") ;;
    stackbuildid) COMMAND=(-v -f -F "$RATE" -s "$program") ;;
    offcputime) COMMAND=(-v -f --exact) ;;
    stackcount) COMMAND=(-v -f "$program:mark") ;;
    trace) COMMAND=(-v -U "$program:mark") ;;
    esac
    COMMAND=("${LAUNCHER[@]}" "$1" "${COMMAND[@]}" "${extra[@]}" "${@:2}")
}

# for_each_tool COMMAND...: runs it in the folder of each of TOOLS, with $TOOL and $TOOL_PID set. It stays in the
# folder of one that fails, so that its output is shown.
for_each_tool() {
    for TOOL in "${TOOLS[@]}"; do
        mkdir -p "$TOOL"
        cd "$TOOL" || return
        TOOL_PID=${TOOL_PIDS[$TOOL]-}
        "$@"
        cd ..
    done
}

launch_tool() {
    command_for "$TOOL" "$@"
    start "${COMMAND[@]}" >report 2>log
    TOOL_PIDS[$TOOL]=$!
}

await_ready() {
    wait_until tool_is_ready_or_gone
    expect_line log '^[a-z]+: ready'
}

# start_tools ARG...: returns once the probes of all are live.
start_tools() {
    for_each_tool launch_tool "$@"
    for_each_tool await_ready
}

signal_tools() {
    kill "-$1" "${TOOL_PIDS[@]}"
}

# has_state LETTER PID...: every thread of each is in that state.
has_state() {
    local pid
    for pid in "${@:2}"; do
        ! grep -h '^State:' /proc/"$pid"/task/*/status | grep -qv "^State:.$1" || return
    done
}

stop_tools() {
    signal_tools STOP
    wait_until has_state T "${TOOL_PIDS[@]}"
}

# Returns once each has caught up with what happened meanwhile.
resume_tools() {
    local pid
    signal_tools CONT
    for pid in "${TOOL_PIDS[@]}"; do
        wait_until has_state S "$pid"
    done
}

# Rewrites trace's report as folded stacks, each of which counts 1.
fold_events() {
    mv report events
    perl -00 -ne 'my ($name) = /^\d+ +\d+ +(\S+)/m or next;
        print join(";", $name, reverse /^ {8}(\S+?)(?:\+0x\w+)?(?: |$)/mg), " 1\n"' events >report
}

expect_good_end() {
    finish_tool
    expect_balanced_counters
    [[ $TOOL != trace ]] || fold_events
    # offcputime rounds each line to microseconds.
    [[ $TOOL == offcputime ]] || expect_equal "$(counter reported)" "$(samples)"
}

# Ends them. Each must account for all that it saw, and leaves a folded report.
finish_tools() {
    signal_tools INT
    for_each_tool expect_good_end
}

counts_calls() {
    [[ $TOOL == stackcount || $TOOL == trace ]]
}

# expect_work CALLS FRAMES: the tool has whole stacks for medley's work below FRAMES, and if it counts calls, all.
expect_work() {
    case $TOOL in
    profile) expect_stack "$MAIN;obey;$2;work;burn" ;;
    stackbuildid) expect_stack burn ;;
    offcputime) expect_stack "$MAIN;obey;$2;work;nap" ;;
    *)
        expect_stack "$MAIN;obey;$2;work;mark"
        expect_equal "$1" "$(samples 'work;mark$')"
        ;;
    esac
}
