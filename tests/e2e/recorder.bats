#!/usr/bin/env bats
# The flight recorder: --last, and what makes it write.

load helpers/common

has_written() {
    (($(grep -c ': wrote ' log) >= $1))
}

# ask_for_file NUMBER: sends the signal, and waits until so many files have been written.
ask_for_file() {
    kill -USR1 "$TOOL_PID"
    wait_until has_written "$1"
}

# sum_of FUNCTION FILE
sum_of() {
    jq -s --arg name "$1" 'map(select(any(.frames[]?; .name == $name)).value) | add // 0' "$2"
}

# total FILE EXPRESSION: of its totals, rounded.
total() {
    jq "select(.type == \"totals\") | $2 | round" "$1"
}

milliseconds() {
    date +%s%3N
}

has_passed() {
    (($(milliseconds) > $1))
}

# The totals are those of the stacks in the file, and each stack's value is that of its ticks.
expect_true_accounts() {
    jq -es '(map(select(.type == "stack"))) as $stacks | .[-1] |
        .reported == ($stacks | map(.value) | add // 0) and .seen == .reported + .filtered + .lost and
        ($stacks | all(.value == ([.timeline[].value] | add)) and (map(del(.value, .events, .timeline)) | unique | length) == length)' "$1"
}

# Starts a shell that runs each line which `order` gives it. Its children are the targets.
start_with_shell() {
    mkfifo orders
    start_tool "$@" -- sh -c 'exec <>orders; : >listening; exec sh'
    wait_until test -e listening
}

order() {
    echo "$1" 1<>orders
}

finish_tool_with_shell() {
    order exit
    finish_tool
}

@test "a spike that ended before the signal is in the recording, though its program is gone" {
    local from until
    fixture_as doomed spike
    start_with_shell profile -F "$RATE" --last 10m --interval 100ms -o cpu.json
    order './doomed 2>phases; rm doomed'
    wait_until test ! -e doomed
    ask_for_file 1
    expect_line log 'wrote cpu.json: the last [0-9.]+ s, for SIGUSR1'
    expect_true_accounts cpu.json
    expect_between 50 1000000 "$(sum_of compact cpu.json)"

    read -r _ from until _ < <(grep '^compact ' phases)
    local start
    start=$(total cpu.json '.start * 1000')
    stackview -f --from $((from - start - 20))ms --to $((until - start + 20))ms cpu.json >spike
    expect_equal "$(sum_of compact cpu.json)" "$(awk '/;main;compact[; ]/ { sum += $NF } END { print sum }' spike)"
    stackview cpu.json >screen
    expect_line screen ' compact'

    finish_tool_with_shell
    expect_line log 'wrote cpu-2.json: .* for the end'
    expect_equal "$(total cpu-2.json .reported)" "$(grep -Po '^profile: \K\d+(?= samples)' log)"
    expect_empty report
}

@test "what is older than the span is in neither the stacks nor the accounts" {
    fixture_as early chain
    fixture_as ignored chain
    start_with_shell profile -F "$RATE" --last 500ms --where comm=early -o cpu.json
    order './early; ./ignored; touch ended'
    wait_until test -e ended
    wait_until has_passed $(($(milliseconds) + 500))
    # Losses are noted when the tool looks, which a file proves that it has.
    ask_for_file 1
    wait_until has_passed $(($(milliseconds) + 800))
    finish_tool_with_shell
    expect_line log '^profile: [1-9][0-9]+ samples'
    expect_equal 0 "$(total cpu-2.json .reported)"
    expect_between 0 10 "$(total cpu-2.json .filtered)"
    expect_between 499 511 "$(total cpu-2.json '(.end - .start) * 1000')"
}

@test "a wait that began before the span counts from its start" {
    start sleep 600
    local sleeper=$!
    wait_until grep -q nanosleep /proc/$sleeper/wchan
    # No interval ends near the span's start: its wait runs on until the tool looks, and would go with it.
    start_tool offcputime --last 400ms --interval 400ms -o waits.json -p $sleeper 1
    finish_tool
    expect_true_accounts waits.json
    expect_between 390 420 "$(total waits.json '.reported / 1e6')"
}

@test "a recording has its wakers, and can be in a format without a timeline" {
    run_tool offwaketime --last 10m --interval 20ms -f -o waits.txt -- sh -c 'sleep 0.1 | cat'
    expect_status 0
    expect_line waits.txt '^cat;.*pipe_read.*;--;.*;sleep [0-9]+$'
}

@test "--when fires on the targets' CPU time, records on for a while, and then rests" {
    start_with_shell profile --last 10m --when 'cpu>2%' --after 300ms -o cpu.json
    wait_until has_passed $(($(milliseconds) + 1500))
    expect_no_line log wrote
    order "while [ ! -e enough ]; do $FIXTURES/chain; done"
    wait_until has_written 1
    expect_line log 'wrote cpu.json: .* for cpu>2%'
    wait_until has_passed $(($(milliseconds) + 1500))
    touch enough
    finish_tool_with_shell
    expect_equal 'cpu-2.json cpu.json' "$(echo cpu*)"
}

@test "--when fires on the pressure in the target's cgroup, again after each rest" {
    local cpu
    cpu=$(allowed_cpus | head -n 1)
    make_cgroup
    start_tool profile --cgroup "$CGROUP" --last 10m --when 'cpu-pressure>10%' --when 'io-pressure>99%' \
        --after 0 --rest 0 -o cpu.pb.gz
    for _ in 1 2; do
        start "${IN_CGROUP[@]}" "$CGROUP" taskset -c "$cpu" sh -c 'while :; do :; done'
    done
    wait_until has_written 2
    finish_tool INT
    expect_line log 'wrote cpu-2.pb.gz: .* for cpu-pressure>10%'
    stackview -f cpu-2.pb.gz >stacks
    expect_line stacks '^sh;'
}

@test "--after and --rest hold a signal's file back, and the signal is not forgotten" {
    local sent
    start_with_shell profile --last 10m --after 300ms --rest 500ms -o cpu.json
    sent=$(milliseconds)
    ask_for_file 1
    ask_for_file 2
    finish_tool_with_shell
    (($(total cpu.json '.end * 1000') >= sent + 300))
    (($(total cpu-2.json '.end * 1000') >= $(total cpu.json '.end * 1000') + 799))
}

@test "--keep removes only files that this run wrote, and no file is replaced" {
    echo earlier | tee cpu.json >cpu-3.json
    start_with_shell profile --last 1 --rest 0 --keep 2 -o cpu.json
    ask_for_file 1
    ask_for_file 2
    rm cpu-4.json
    echo mine >cpu-4.json
    ask_for_file 3
    ask_for_file 4
    finish_tool_with_shell
    expect_equal 'cpu-3.json cpu-4.json cpu-6.json cpu-7.json cpu.json' "$(echo cpu*)"
    expect_equal 'earlier earlier mine' "$(cat cpu.json cpu-3.json cpu-4.json | xargs)"
}

@test "a write that fails costs neither the run nor the recording" {
    mkdir out
    start_with_shell profile -F "$RATE" --last 10m --rest 0 -o out/cpu.json
    order "$FIXTURES/chain; touch ended"
    wait_until test -e ended
    prlimit --pid "$TOOL_PID" --fsize=1000:
    kill -USR1 "$TOOL_PID"
    wait_until grep -q 'warning: no recording for SIGUSR1: cannot write out/cpu.json: File too large' log
    expect_equal '' "$(ls -A out)"
    prlimit --pid "$TOOL_PID" --fsize=unlimited:
    ask_for_file 1
    expect_between 10 1000000 "$(sum_of burn out/cpu-2.json)"
    order exit
    wait_for_tool
    expect_status 1
}

@test "if memory does not hold the span, that is said, and the file covers what it says" {
    start_tool profile -F "$RATE" --last 1h --interval 10ms --max-memory 32M -o cpu.json -- \
        sh -c "while :; do $FIXTURES/chain; done"
    PATIENCE=$((3 * PATIENCE)) wait_until grep -q 'warning: memory does not hold all of --last.*raise --max-memory' log
    # The first intervals may have ended before the command began.
    wait_until has_passed $(($(milliseconds) + 300))
    end_command
    expect_line log 'warning: memory held only [0-9.]+ s of the 3600 s of --last'
    expect_true_accounts cpu.json
    (($(total cpu.json .reported) < $(grep -Po '^profile: \K\d+(?= samples)' log)))
}

@test "SIGUSR1 goes to the command, unless there is --last" {
    local script='trap "echo USR1" USR1; trap "echo USR2; exit" USR2; echo waiting; while :; do sleep 0.02; done'
    start_tool profile -o plain.json -- sh -c "$script"
    wait_until has_matches 1 waiting
    kill -USR1 "$TOOL_PID"
    finish_tool USR2
    expect_equal 'waiting USR1 USR2' "$(xargs <report)"

    rm log
    start_tool profile --last 1 -o cpu.json -- sh -c "$script"
    wait_until has_matches 1 waiting
    ask_for_file 1
    finish_tool USR2
    expect_equal 'waiting USR2' "$(xargs <report)"
}

@test "the recorder's options refuse bad values" {
    local arguments message
    while IFS='|' read -r arguments message; do
        # shellcheck disable=SC2086
        run_tool profile $arguments -- true
        expect_error 2 "$message"
    done <<'END'
--last 0 -o x|no good as the time for --last
--last 5|give -o a name
--last 5 -o -|give -o a name
--keep 3 -o x|add --last
--when cpu>80% -o x|add --last
--last 5 -o x --keep 0|--keep
--last 5 -o x --when cpu|in quotes
--last 5 -o x --when cpu>80|in quotes
--last 5 -o x --when cpu>8.0.1%|in quotes
--last 5 -o x --when memory>80%|memory-pressure
--last 5 -o x --when io-pressure>100%|never met
--last 5 -o x --when cpu>1% --when cpu>2%|keep one
--last 5 -o x --after 5|shorter than --last
--last 5 -o x --rest soon|no good for --rest
END
    run_tool profile --last 5 -o missing/cpu.json -- true
    expect_error 1 'missing' 'choose another -o'
    run_tool profile --last 5 -o /dev/null -- true
    expect_error 1 'no regular file'
}

@test "a recording as OTLP has the build id of its program" {
    run_tool profile -F "$RATE" --last 10m --interval 20ms --format otlp -o cpu.otlp -- "$FIXTURES/chain"
    expect_status 0
    zcat --force cpu.otlp | grep -aq "$(readelf -n "$FIXTURES/chain" | awk '/Build ID/ { print $3 }')"
    zcat --force cpu.otlp | grep -aq process.executable.build_id.htlhash
}
