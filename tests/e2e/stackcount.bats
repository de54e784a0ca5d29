#!/usr/bin/env bats
# stackcount: its patterns, bcc's layouts, and exact counts.

load helpers/common
load helpers/trace

# bats test_tags=kernel
@test "each call is counted under its own stack" {
    use calls
    run_tool stackcount -f ./calls:tick -- ./calls ticks 30 threads 200 child 5
    expect_status 0
    expect_equal 30 "$(samples "$MAIN;ticks;tick\$")"
    expect_equal 5 "$(samples "$MAIN;child;ticks;tick\$")"
    expect_equal 400 "$(samples "$THREAD;worker;ticks;tick\$")"
    expect_equal 435 "$(samples)"
}

@test "100,000 calls are all counted, or the rest are said to be lost" {
    use calls
    run_tool stackcount -f --debug ./calls:tick -- ./calls threads 50000
    expect_equal 100000 $(($(samples) + $(counter 'lost, [^:]+')))
    expect_balanced_counters
}

@test "the text layout is bcc's, with the largest count last" {
    use calls
    run_tool stackcount ./calls:tick -- ./calls ticks 3 child 2
    diff - <(grep -Ev '^  _' report) <<'END'
Tracing 1 functions for "./calls:tick"... Hit Ctrl-C to end.

  tick
  ticks
  child
  main
    2

  tick
  ticks
  main
    3

Detaching...
END
}

@test "-P counts each process on its own, and -s, -v and -T add offsets, addresses and the time" {
    use calls
    run_tool stackcount ./calls:tick -- sh -c './calls ticks 3; ./calls ticks 3'
    expect_line report '^    6$'
    run_tool stackcount -P -s -v -T ./calls:tick -- sh -c './calls ticks 3; ./calls ticks 3'
    expect_equal 2 "$(grep -Ec '^    calls \[[0-9]+\]$' report)"
    expect_equal 2 "$(grep -cx '    3' report)"
    expect_line report "^  [0-9a-f]{9}$(symbol_address calls tick | tail -c 4) {5}tick\\+0x0\$"
    expect_line report '^[0-9]{2}:[0-9]{2}:[0-9]{2}'
}

@test "wildcards match several functions, with each caller once in both ways of unwinding" {
    use calls-fp
    local mode
    for mode in auto fp; do
        run_tool stackcount -f --unwind $mode './calls-fp:[il][ne][na]*' -- ./calls-fp chain
        expect_equal 1 "$(samples 'main;outer;middle;inner$')"
        expect_equal 1 "$(samples 'main;outer;middle;inner;leaf$')"
        expect_equal 2 "$(samples)"
    done
}

@test "-r takes a regular expression" {
    use calls
    run_tool stackcount -r './calls:^(middle|leaf)$' -- ./calls chain
    expect_line report '^Tracing 2 functions'
    expect_equal 2 "$(grep -cx '    1' report)"
}

@test "--symbols names a stripped program that is dead and deleted" {
    strip -o app "$FIXTURES/probed/calls"
    start_gated app ./app gate chain
    local app=$!
    start_tool stackcount -f -p $app --symbols "$FIXTURES/probed/calls" ./app:leaf
    kill -STOP "$TOOL_PID"
    open_gate app
    wait_for $app
    rm app
    finish_tool CONT
    expect_equal 1 "$(samples "$MAIN;outer;middle;inner;leaf\$")"
}

@test "a USDT probe with a semaphore, and a Go function, are counted" {
    use calls greeter-stripped
    run_tool stackcount -f 'u:./calls:sa*' -- ./calls sales sales
    expect_equal 2 "$(samples "$MAIN;sales;sell\$")"
    run_tool stackcount -f './greeter-stripped:main.n*' -- ./greeter-stripped
    expect_equal 1 "$(samples 'runtime.main;main.main;main.nine$')"
}

# bats test_tags=kernel
@test "a tracepoint has both stacks, and -d marks the border" {
    use calls
    run_tool stackcount -f -d 't:syscalls:sys_enter_clock_nanos*' -- ./calls nap nap
    expect_equal 2 "$(samples "$MAIN;naps;nap;...;-;$SYSCALL_ENTRY")"
    expect_no_stack '(bpf|perf)_\w+'
}

@test "-K, -U and -c leave the rest out" {
    use calls
    run_tool stackcount -f -K sys_clock_nanosleep -- ./calls nap
    expect_equal 1 "$(samples "$IN_SYSCALL" '!nap')"
    run_tool stackcount -f -U sys_clock_nanosleep -- ./calls nap
    expect_equal 1 "$(samples nap "!$IN_SYSCALL")"

    local cpus
    set_second_guest_cpu 1
    mapfile -t cpus < <(allowed_cpus)
    ((${#cpus[@]} > 1)) || skip "needs two CPUs"
    run_tool stackcount -f -c "${cpus[1]}" ./calls:tick -- \
        sh -c "taskset -c ${cpus[0]} ./calls ticks 1; taskset -c ${cpus[1]} ./calls ticks 2"
    expect_equal 2 "$(samples)"
}

@test "-i reports each call once, and -D ends the run" {
    use calls
    start_gated app ./calls gate ticks 3 stay
    start_tool stackcount -p $! -i 1 -D 3 ./calls:tick
    open_gate app
    finish_tool
    expect_equal 3 "$(awk '/^    [0-9]+$/ { sum += $1 } END { print sum }' report)"
}

# bats test_tags=kernel,guest,x86
@test "kernel functions are matched and counted, by kprobe and by fentry" {
    use calls
    run_tool stackcount -f 'hrtimer_nanosl??p' -- ./calls nap nap
    expect_equal 2 "$(samples "$MAIN;naps;nap;...;$IN_SYSCALL;...;hrtimer_nanosleep\$")"
    run_tool "${WITHOUT_KPROBES[@]}" stackcount -f hrtimer_nanosleep -- ./calls nap nap
    expect_equal 2 "$(samples "$MAIN;naps;nap;...;$IN_SYSCALL;...;hrtimer_nanosleep\$")"
}

@test "no pattern, no match, too many matches and a bad expression are refused" {
    use calls
    run_tool stackcount
    expect_error 2 'no pattern'
    run_tool stackcount './calls:tick (arg1 == 1)' -- true
    expect_error 2 'no predicate.*trace -A'
    run_tool stackcount './calls:zz*' -- true
    expect_status 1
    expect_line log '^stackcount: nothing matches'
    BCC_PROBE_LIMIT=3 run_tool stackcount './calls:*' -- true
    expect_error 1 'the limit is 3'
    run_tool stackcount -r './calls:ti[' -- true
    expect_error 2 'ti\['
}

@test "a chain of frame pointers that strays into a file's data is not taken for replaced code" {
    run_tool stackcount -f --unwind fp t:syscalls:sys_enter_getppid -- /usr/bin/python3 -c '
import os, time
for _ in range(200): os.getppid(); time.sleep(0.001)'
    expect_status 0
    expect_line log '^stackcount: 200 events, .* 0 lost'
}
