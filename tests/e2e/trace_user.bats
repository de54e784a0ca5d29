#!/usr/bin/env bats
# trace on programs: entries, returns, USDT, Go and strings.
# shellcheck disable=SC2016 # $latency and the like are the probe language's

load helpers/common
load helpers/trace

# bats test_tags=kernel
@test "parameters are read by name, and a fault does not pass for 0" {
    use calls
    run_tool trace 'p:./calls:serve (r->id == 7) "%s %s %d %d", r->verb, r->path, r->state == BUSY, r->priority' \
        'r:./calls:serve "%d %d %d", retval, r->next->id, 42 / r->id' -- ./calls requests
    expect_events 'serve -6 <null pointer> 7' 'serve PUT /2345678 1 -2' 'serve -7 6 6' \
        'serve 0 <null pointer> <division by zero>'
    expect_line log '; 2 with a value that could not be had'
}

@test "a fault in the predicate keeps the event, unless the predicate tests first" {
    use calls
    run_tool trace 'p:./calls:serve (r->next->id == 1)' -- ./calls requests
    expect_events 'serve <null pointer in the predicate>' 'serve <null pointer in the predicate>'
    run_tool trace 'p:./calls:serve (r->next && r->next->id == 6) "%d", r->id' -- ./calls requests
    expect_events 'serve 7'
}

# bats test_tags=kernel
@test "a return sees its own entry, through recursion and after a longjmp" {
    use calls
    run_tool trace 'r:./calls:factorial "%d! = %d", arg1, retval' 'r:./calls:escape "%d %d", arg1, retval' \
        'r:./calls:nap "%d ms: %d", arg1, $latency >= 50000000 && $latency < 50000000000' -- ./calls recurse jump nap
    expect_events 'factorial 1! = 1' 'factorial 2! = 2' 'factorial 3! = 6' 'factorial 4! = 24' 'escape 2 200' \
        'nap 50 ms: 1'
}

# bats test_tags=kernel
@test "a USDT probe's semaphore is raised, and its arguments have their sizes and signs" {
    use calls
    expect_equal 'semaphore 0' "$(./calls sales)"
    run_tool trace 'u:./calls:shop:sale (arg1 < 0) "%ld %s %lu", arg1, arg2, arg3' -- ./calls sales
    expect_events "shop:sale -3 tea $((1 << 40))"
    expect_line log '^semaphore 1$'
}

# bats test_tags=kernel
@test "-p with two processes gives each of their events once, and leaves a third alone" {
    use calls
    local name pids=()
    for name in first second third; do
        start_gated $name ./calls gate threads 1 sales
        pids+=($!)
    done
    start_tool trace -p "${pids[0]},${pids[1]}" 'r:./calls:tick "%d %d", $tgid, arg1' 'u:./calls:sale "%d", $tgid'
    open_gate third
    wait_for "${pids[2]}"
    open_gate first
    wait_for "${pids[0]}"
    open_gate second
    finish_tool
    expect_events "tick ${pids[0]} 0" "tick ${pids[0]} 0" "sale ${pids[0]}" \
        "tick ${pids[1]} 0" "tick ${pids[1]} 0" "sale ${pids[1]}"
    expect_line third.out '^semaphore 0$'
}

@test "-p leaves children out, and --follow and a command take them in" {
    use calls
    start_gated alone ./calls gate ticks 1 child 2
    start_tool trace -p $! 'p:./calls:tick "%d", arg1'
    open_gate alone
    finish_tool
    expect_events 'tick 0'

    start_gated followed ./calls gate ticks 1 child 2
    start_tool trace -p $! --follow 'p:./calls:tick "%d", arg1'
    open_gate followed
    finish_tool
    expect_events 'tick 0' 'tick 0' 'tick 1'

    run_tool trace 'p:./calls:tick "%d", arg1' -- ./calls child 2
    expect_events 'tick 0' 'tick 1'
}

# bats test_tags=kernel
@test "-c takes in a process that joins the cgroup later, and no other" {
    use calls
    make_cgroup
    start_tool trace -c "$CGROUP" 'p:./calls:tick "%d", arg1'
    ./calls ticks 5
    "${IN_CGROUP[@]}" "$CGROUP" ./calls ticks 2
    finish_tool INT
    expect_events 'tick 0' 'tick 1'
}

@test "-L leaves the other threads out" {
    use calls
    start_gated app ./calls gate threads 5 ticks 1
    start_tool trace -L $! 'p:./calls:tick "%d", arg1'
    open_gate app
    finish_tool
    expect_events 'tick 0'
}

@test "with -p, a path is the target's own, in its mount namespace" {
    use calls
    mkdir inside
    start_gated app unshare --mount sh -c \
        'mount -t tmpfs none inside && cp calls inside && exec inside/calls gate ticks 1'
    start_tool trace -p $! "p:$PWD/inside/calls:tick"
    open_gate app
    finish_tool
    expect_events tick
}

@test "a library is the one that the target loads, and an IFUNC's implementation is probed" {
    use calls
    mkdir private
    cp "$(ldd calls | awk '$1 == "libc.so.6" { print $3 }')" private
    start_gated app env LD_LIBRARY_PATH="$PWD/private" ./calls gate ticks 1
    start_tool trace -v -p $! 'c:strcmp (STRCMP("ticks", arg2)) "%s", arg1'
    open_gate app
    finish_tool
    expect_events 'strcmp requests' 'strcmp ticks'
    expect_line log "^uprobe strcmp in $PWD/private/libc.so.6 "

    LD_LIBRARY_PATH=$PWD/private run_tool trace 'pthread:pthread_setname_np "%s", arg2' -- ./calls threads 1
    expect_equal 'left right' "$(events | cut -d' ' -f2 | sort | xargs)"
}

# bats test_tags=kernel
@test "a stripped Go program is probed by Go's names and registers, and a growing stack repeats no event" {
    use greeter-stripped
    run_tool trace 'p:./greeter-stripped:main.(*Server).Greet "%d %.6s %d %d", *(long *)arg1, arg2, arg3, arg4' \
        'p:./greeter-stripped:main.nine "%d %d %d", arg1, arg5, arg9' 'p:./greeter-stripped:main.descend "%d", arg1' \
        -- ./greeter-stripped
    expect_events 'main.(*Server).Greet 8080 gopher 6 3' 'main.nine 1 5 9' 'main.descend '{999..0}
    expect_line log '^8098 45 999$'
}

# bats test_tags=kernel
@test "strings on pages that are not resident still print" {
    use strings
    mkfifo gate
    start_tool FIXTURE_GATE=gate trace 'p:./strings:show "%s", arg1' "sys_$ACCESS (mode == 1) \"%s\", filename" \
        -- ./strings absent
    # The first is read from the living process, and the second from the file of one that has gone.
    wait_until grep -q "sys_$ACCESS" report
    wait_until grep -qx ready log
    kill -STOP "$TOOL_PID"
    echo 1<>gate
    wait_until is_zombie "$(awk '/ sys_/ { print $1 }' report)"
    finish_tool CONT
    expect_events 'show on two pages' "sys_$ACCESS on two pages" 'show a constant' "sys_$ACCESS a constant"
}

is_zombie() {
    grep -q '^State:.Z' "/proc/$1/status"
}

@test "control characters are escaped, and a string may be empty, null, unreadable or at the end of its page" {
    use strings
    run_tool trace 'p:./strings:show "[%s]", arg1' -- ./strings awkward
    expect_events 'show [\x1b[31m"red"\x0a\xff café]' 'show []' 'show [<null pointer>]' \
        'show [<unreadable memory>]' 'show [edge]'
    expect_line report ' a\\x1b\[2J\\x0ab +show'
}

@test "a user probe's pointer cannot read the kernel" {
    use calls
    local banner
    banner=$(awk '$3 == "linux_banner" || $3 == "_stext" { print $1; exit }' /proc/kallsyms)
    run_tool trace "p:./calls:tick \"%s %d\", arg1 + 0x$banner, *(char *)(arg1 + 0x$banner)" -- ./calls ticks 1
    expect_events 'tick <unreadable memory> <unreadable memory>'
}

@test "the \$ variables are the thread's" {
    use calls
    local cpu
    cpu=$(allowed_cpus | tail -n 1)
    run_tool trace 'p:./calls:tick "%d %d %d %d %d %s", $tgid, $pid, $uid, $gid, $cpu, $task->comm' \
        -- taskset -c "$cpu" setpriv --ruid 123 --rgid 456 --keep-groups ./calls threads 1
    expect_line report "^([0-9]+) +([0-9]+) +left +tick +\\1 \\2 123 456 $cpu left\$"
    expect_no_line report '^([0-9]+) +\1 '
}

@test "a Go function's arguments on the stack are read past its stack check" {
    use greeter
    run_tool trace 'p:./greeter:main.onStack "%d %d", arg1, arg2' -- ./greeter
    expect_events 'main.onStack 11 22'
}

@test "every version of a versioned symbol is probed" {
    use versions
    cp "$FIXTURES/sites/near/libinner.so.1" .
    LD_LIBRARY_PATH=$PWD run_tool trace 'r:inner:versioned "%d", retval' -- ./versions
    expect_events 'versioned 1' 'versioned 2'
    expect_no_line log warning
}

# return_offset FILE FUNCTION: prints how far into the function its first ret is.
return_offset() {
    objdump --disassemble="$2" "$1" | perl -ne '$start = hex $1 if /^(\w+) </; print(hex($1) - $start), last if /(\w+):.*\tret/'
}

@test "a parameter that DWARF no longer places is an error" {
    use calls
    expect_refusal "p:./calls:factorial+$(return_offset calls factorial) \"%d\", n" 'cannot use n: '
}

@test "a return probe that an exception may cross is warned of, and the advice is safe" {
    use throws
    run_tool trace -q 'r:./throws:main' -- ./throws
    expect_line log '^trace: warning: a C\+\+ exception .* p:./throws:main\+OFFSET, '
    run_tool trace "p:./throws:_Z5parsei+$(return_offset throws _Z5parsei) \"%d\", ctx->$RESULT_REGISTER" -- ./throws
    expect_events '_Z5parsei 42'
    expect_no_line log warning
}

@test "a library that the target does not use is warned of" {
    use calls calls-static
    cp "$FIXTURES/sites/near/libinner.so.1" .
    LD_LIBRARY_PATH=$PWD run_tool trace inner:versioned -- ./calls-static
    expect_line log '^trace: warning: .*/calls-static is linked statically.* use p:.*/calls-static:versioned$'

    start_gated app ./calls gate
    local app=$!
    start_tool stackcount -p $app ./libinner.so.1:versioned
    finish_tool INT
    expect_line log "^stackcount: warning: process $app has not loaded $PWD/libinner.so.1"
}

@test "-c ends after a process that was gone before anyone looked" {
    use calls
    make_cgroup
    start_tool trace -c "$CGROUP" 'p:./calls:tick'
    kill -STOP "$TOOL_PID"
    "${IN_CGROUP[@]}" "$CGROUP" ./calls ticks 1
    finish_tool CONT
    expect_events tick
}

@test "a program in another mount namespace is known for loaded, by whichever path it is named" {
    use calls
    start_gated target unshare --mount ./calls gate chain
    local target=$! path
    for path in ./calls "/proc/$target/root$PWD/calls"; do
        start_tool trace -p $target "$path:leaf"
        finish_tool INT
        expect_no_line log warning
    done
}
