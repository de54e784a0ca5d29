# Shorthands for the tests of offcputime. Folded counts are microseconds; the counters of -v are nanoseconds.

# account ARG...: runs offcputime to a good end, with folded output, and expects its accounts to balance.
account() {
    run_tool offcputime -f -v "$@"
    expect_status 0
    expect_balanced_counters
}

# measured NAME [FIELD]: prints what a fixture's stopwatch said: the `least` or `most` that it was off its CPU,
# `elapsed`, or `laps`. A command's output is in the log; that of a fixture started apart, in target.out.
measured() {
    local -A column=([least]=3 [most]=4 [elapsed]=5 [laps]=6)
    cat log ./*.out 2>/dev/null | awk -v name="$1" -v column="${column[${2:-least}]}" \
        '$1 == "measured" && $2 == name { sum += $column; found = 1 } END { print sum + 0; exit !found }' ||
        fail "the fixture measured no $1"
}

# In percent. An emulated CPU can stall between the scheduler's reading of the clock and ours.
TOLERANCE=$((${TIME_SCALE:-1} > 1 ? 10 : 2))

# expect_measured NAME PATTERN...: those stacks, plus the time on the CPU, add up to what that stopwatch ran.
# With MAY_OVERFLOW set, they may lack what was lost to a full buffer before the tool got a CPU.
expect_measured() {
    local least margin lost=0
    [[ -z ${MAY_OVERFLOW-} ]] || lost=$(($(counter 'lost, buffer full') / 1000))
    least=$(measured "$1")
    margin=$(($(measured "$1" elapsed) * TOLERANCE / 100))
    expect_between $((least - margin - lost)) $(($(measured "$1" most) + margin)) "$(samples "${@:2}")" ||
        fail "for $1"
}

# Each thread of `service MILLISECONDS` adds up, under its own callers.
expect_service_measured() {
    local name
    for name in napper convoy{1,2,3} ping pong; do
        expect_measured "$name" "^$name" "$THREAD;run_worker;timed"
    done
}

# expect_at_most NAME PATTERN...: those stacks have no time but their own.
expect_at_most() {
    local elapsed
    elapsed=$(measured "$1" elapsed)
    expect_between 0 $((elapsed * (100 + TOLERANCE) / 100)) "$(samples "${@:2}")"
}

# tid_of PID NAME
tid_of() {
    grep -lx "$2" /proc/"$1"/task/*/comm | cut -d / -f 5
}

# is_asleep PID NAME
is_asleep() {
    grep -q '^State:.S' "/proc/$1/task/$(tid_of "$1" "$2")/status"
}

is_stopped() {
    ! grep -h ^State: /proc/"$1"/task/*/status | grep -qv stopped
}

# Starts the endless service, and returns once its threads are in place. Its pid is in $SERVICE.
start_service() {
    start_gated target "$FIXTURES/service"
    SERVICE=$!
    wait_until is_asleep $SERVICE stuck
    wait_until is_asleep $SERVICE service
}

# cell THREAD COLUMN: prints that entry of the table of --summary.
cell() {
    awk -v thread="$1" -v title="$2" '$1 == "PID" { for (i = 1; i <= NF; i++) column[$i] = i }
        $3 == thread && column[title] { print $column[title] }' report
}

are_all_blocked() {
    [[ $(cat /proc/"$1"/task/*/stat | awk '$3 ~ /[SD]/ { print $2 }' | sort -u | wc -l) == "$2" ]]
}

# Starts `blockers` for good, and returns once its threads are in place. Its pid is in $BLOCKERS.
start_blockers() {
    start "$FIXTURES/blockers"
    BLOCKERS=$!
    wait_until are_all_blocked $BLOCKERS 13
}

# Starts $JAVA, and returns when each of its threads is in the wait that it is named for.
start_java_waits() {
    start java -XX:+UseG1GC -cp "$FIXTURES" Waits >target.out
    # shellcheck disable=SC2034
    JAVA=$!
    wait_until grep -qx ready target.out
}
