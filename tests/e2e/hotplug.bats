#!/usr/bin/env bats
# CPUs that come online during a run. The twins' code lies at the same addresses, so that only the kernel's
# record of the exec tells their names apart.

# bats file_tags=guest

load helpers/common
load helpers/profile

# Starts a shell that runs its arguments on the second CPU once ./go is written to. Its pid is in $!.
start_mover() {
    mkfifo go
    start sh -c 'read -r _ <go && exec taskset -c 1 "$@"' sh "$@" >target.out
}

has_noticed() {
    grep -Eq '^[a-z]+: .*a CPU came online, and was not sampled for up to [0-9]+ ms$' log
}

expect_samples_from_second_cpu() {
    set_second_guest_cpu 1
    wait_until has_noticed
    echo >go
    finish_tool
    expect_every burn "^cpu=1;_start;...;main;$CHAIN"
}

@test "a CPU that comes up during the run is sampled" {
    set_second_guest_cpu 0
    start_mover "$FIXTURES/chain"
    start_sampling --labels cpu -p $!
    expect_samples_from_second_cpu
}

# bats test_tags=kernel
@test "a CPU that goes and comes back is sampled again, also under -C" {
    set_second_guest_cpu 1
    start_mover "$FIXTURES/chain"
    start_sampling --labels cpu -C 1 -p $!
    set_second_guest_cpu 0
    expect_samples_from_second_cpu
}

@test "a CPU that goes offline costs nothing" {
    set_second_guest_cpu 1
    start_gated target "$FIXTURES/chain"
    start_sampling -v -p $!
    set_second_guest_cpu 0
    open_gate target
    finish_tool
    expect_chain_in chain
    expect_no_line log 'came online|overflows|skipped \(throttled'
}

is_named() {
    [[ $(<"/proc/$1/comm") == "$2" ]]
}

# start_castor NAPS [OPTION...]: starts castor, which sleeps until it gets SIGCONT, and then becomes pollux.
start_castor() {
    start "$FIXTURES/twins/castor" $((100 * ${TIME_SCALE:-1})) "$FIXTURES/twins/pollux" "$1" >target.out
    TARGET=$!
    wait_until is_named $TARGET castor
    kill -STOP $TARGET
    start_tool offcputime -f -v -p $TARGET "${@:2}"
}

@test "an exec on a CPU that has come back gives the new program's names" {
    set_second_guest_cpu 1
    start_castor 40
    set_second_guest_cpu 0
    set_second_guest_cpu 1
    taskset -p -c 1 "$TARGET"
    kill -CONT "$TARGET"
    finish_tool
    expect_stack '^pollux;_start;...;main;run_twin;pollux'
    expect_no_stack '^pollux;...;castor'
}

# bats test_tags=kernel
@test "an exec on a CPU that came and went while the tool was stopped gives no old name" {
    set_second_guest_cpu 0
    start_castor 1000000 --interval 500ms
    kill -STOP "$TOOL_PID"
    set_second_guest_cpu 1
    taskset -p -c 1 "$TARGET"
    kill -CONT "$TARGET"
    wait_until is_named "$TARGET" pollux
    wait_until grep -q nanosleep "/proc/$TARGET/wchan"
    set_second_guest_cpu 0
    kill -CONT "$TOOL_PID"
    wait_until has_samples "$ENOUGH" '^pollux;_start;...;main;run_twin;pollux'
    finish_tool INT
    expect_no_stack '^pollux;...;castor'
    expect_line log 'overflows of mapping records: 1$'
}
