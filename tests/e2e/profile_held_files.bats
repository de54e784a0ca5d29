#!/usr/bin/env bats
# What profile holds on to, and when it lets go: files, stacks that it must guess at, its output, its command.

load helpers/common
load helpers/profile
load helpers/apps

unmount_during_the_run() {
    local ended
    mount -t tmpfs tmpfs disk
    cp "$APP" disk/app
    # shellcheck disable=SC2016
    start_tool profile -f -F 999 -- sh -c 'disk/app; touch ended; read -r _ <finish'
    wait_until test -e ended
    ended=$SECONDS
    wait_until umount --quiet disk 2>/dev/null
    expect_between 0 5 $((SECONDS - ended))
    echo >finish
    finish_tool
}

@test "a dead process's file is closed, so its disk can be unmounted, and its frames keep their names" {
    mkdir disk
    mkfifo finish
    APP=$APPS/pie.full in_namespaces --pid --fork --kill-child --mount-proc unmount_during_the_run
    expect_named app
}

is_stopped() {
    [[ $(ps -o state= -p "$1") == T ]]
}

@test "a library with no build id gets no names from the one that replaced it at its address" {
    cp "$APPS/first.so" library.so
    cp "$APPS/second.so" replacement.so
    start_gated reloader "$APPS/reloader" ./library.so replacement.so
    local pid=$!
    start_sampling -p $pid

    # The tool learns of the first library only when the second has taken its place.
    kill -STOP "$TOOL_PID"
    wait_until is_stopped "$TOOL_PID"
    open_gate reloader
    wait_until is_stopped $pid
    kill -CONT "$TOOL_PID"
    finish_tool INT
    expect_stack '\[library\.so\+0x\w+\]|first_work'
    expect_no_stack second_work
}

@test "generated code with no frame keeps its callers" {
    sample_running "$APPS/generated" leaf
    expect_every '\[anon\+\w+\]' "$MAIN;run_leaf;frameless_middle;frameless_inner;\[anon\+\w+\]"
}

@test "a coroutine's stack is whole" {
    sample -- "$APPS/coroutine"
    expect_stack 'body;burn'
    expect_no_stack "$TRUNCATED" body
}

@test "-o /dev/stdout appends where the shell does" {
    echo 'an earlier line 1' >appended
    run_tool sh -c "profile -f -F 999 -o /dev/stdout -- '$FIXTURES/chain' >>appended"
    expect_status 0
    expect_equal 'an earlier line 1' "$(head -n 1 appended)"
    cp appended report
    expect_chain_in chain
}

@test "SIGUSR1 is passed on to a command, and the run goes on" {
    # shellcheck disable=SC2016
    start_sampling -- sh -c 'trap "exec $0" USR1; echo waiting; sleep 600 & wait' "$FIXTURES/chain"
    wait_until grep -qx waiting log
    kill -USR1 "$TOOL_PID"
    finish_tool
    expect_chain_in chain
}

is_ended_by_sigterm() {
    has_ended "$TOOL_PID" || ! kill -TERM "$TOOL_PID"
}

@test "SIGTERM ends a tool whose reader has stalled" {
    local pipe
    mkfifo pipe
    exec {pipe}<>pipe
    dd if=/dev/zero of=pipe bs=4096 oflag=nonblock 2>/dev/null || true # until it is full
    start profile -f -F 999 -- sh -c "'$FIXTURES/chain'; touch ended" 1>&"$pipe" 2>log
    TOOL_PID=$!
    wait_until test -e ended
    # One signal may be what ends the run, before there is anything to write.
    wait_until is_ended_by_sigterm
    expect_no_line log samples
}
