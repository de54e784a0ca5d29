#!/usr/bin/env bats
# Bad input gets one line and the right status, before any command is started.

load helpers/common
load helpers/profile

# refuses STATUS REGEX ARG...: with a command to run, those arguments get an error that matches REGEX.
refuses() {
    run_tool profile "${@:3}" -- touch ran
    expect_error "$1" "$2"
    expect_command_never_ran
}

expect_command_never_ran() {
    [[ ! -e ran ]] || fail "the command was started"
}

# Prints a pid that no process can have.
impossible_pid() {
    cat /proc/sys/kernel/pid_max
}

# bats test_tags=kernel
@test "without privilege, it says how to get it" {
    run_tool setpriv --bounding-set -all --inh-caps -all profile -- touch ran
    expect_error 1 'root|sudo|CAP_'
    expect_command_never_ran
}

run_without_btf() {
    mount -t tmpfs tmpfs /sys/kernel/btf
    run_tool profile -- touch ran
    expect_error 1 CONFIG_DEBUG_INFO_BTF
}

@test "without BTF, it names the kernel option" {
    in_mount_namespace run_without_btf
    expect_command_never_ran
}

@test "on a kernel that lacks a feature, it names the version that it needs" {
    run_tool "$FIXTURES/old_kernel" "$BIN/profile" -- touch ran
    expect_error 1 '6\.1'
    expect_command_never_ran
}

@test "libbpf's log appears under -v" {
    run_tool "$FIXTURES/old_kernel" "$BIN/profile" -v -- touch ran
    expect_status 1
    expect_line log libbpf
}

@test "an unknown pid or tid is named" {
    local pid
    pid=$(impossible_pid)
    run_tool profile -p "$pid"
    expect_error 1 "$pid"
    run_tool profile -L "$pid"
    expect_error 1 "$pid"
}

@test "one unknown pid in a list is enough to refuse it" {
    start_gated target "$FIXTURES/chain"
    run_tool profile -p "$!,$(impossible_pid)"
    expect_error 1 "$(impossible_pid)"
}

@test "a malformed list of pids is refused" {
    local list
    start_gated target "$FIXTURES/chain"
    for list in "$!,abc" "$!,,$!" "$!x" "$!,-1" "$!,0" "$!,99999999999999999999"; do
        run_tool profile -p "$list" 1
        expect_error 2 'pid|-p'
    done
}

@test "a bad number is named" {
    refuses 2 abc -F abc
    refuses 2 10x -F 10x
    refuses 2 -5 -F -5
    refuses 2 99999999999999999999 -c 99999999999999999999
    refuses 2 one -C one
    refuses 2 depth --max-depth 0
    refuses 2 12Q --max-stack-size 12Q
    refuses 2 size --hash-storage-size 0
    refuses 2 lots --stack-storage-size lots
}

@test "a duration is one positive time" {
    refuses 2 soon soon
    refuses 2 '1,5' 1,5
    refuses 2 '5d.*200ms' 5d
    refuses 2 '9ms.*10ms' --duration 9ms
    refuses 2 '1 and --duration' 1 --duration 2
    refuses 2 duration 0
    refuses 2 22 1 22
}

# bats test_tags=kernel
@test "a frequency beyond the kernel's limit names the limit" {
    refuses 1 perf_event_max_sample_rate -F $(($(</proc/sys/kernel/perf_event_max_sample_rate) + 1))
}

@test "a CPU that does not exist is named" {
    refuses 1 "CPU.*$(nproc --all)" -C "$(nproc --all)"
}

@test "flags that conflict are named" {
    refuses 2 '-U.*-K|-K.*-U' -U -K
    refuses 2 '-F.*-c|-c.*-F' -F 99 -c 1000000
}

@test "--follow needs processes to follow" {
    run_tool profile --follow --cgroup . 1
    expect_error 2 '--follow.*-p'
}

@test "there is one kind of target at a time" {
    make_cgroup
    start_gated target "$FIXTURES/chain"
    refuses 2 -p -p $!
    refuses 2 -L -L $!
    refuses 2 --cgroup --cgroup "$CGROUP"
    run_tool profile -p $! -L $!
    expect_error 2 -p -L
    run_tool profile -p $! --cgroup "$CGROUP"
    expect_error 2 -p --cgroup
}

@test "an unknown option or format, or a malformed condition, is named" {
    refuses 2 --no-such-option --no-such-option
    refuses 2 'yaml.*folded' --format yaml
    refuses 2 KEY=VALUE --where comm
}

@test "an option without its value is named" {
    start_gated target "$FIXTURES/chain"
    run_tool profile -p $! -F
    expect_error 2 F
}

@test "an unwritable -o is found out before the run" {
    mkdir folder
    refuses 1 'missing/out.folded' -o missing/out.folded
    refuses 1 folder -o folder
}

@test "a report that cannot be written is a failure" {
    start_gated target "$FIXTURES/chain"
    start_tool sh -c "exec profile -f -F 999 -p $! >/dev/full"
    open_gate target
    wait_for_tool
    expect_status 1
    expect_line log '^profile: .*No space left'
}

@test "a folder that is no cgroup is named" {
    mkdir plain
    run_tool profile --cgroup "$PWD/missing"
    expect_error 1 missing
    run_tool profile --cgroup "$PWD/plain"
    expect_error 1 plain
}

@test "a pinned map that does not exist is named" {
    refuses 1 missing --cgroupmap missing
    refuses 1 missing --mntnsmap missing
}

@test "a command that cannot be run is named, and leaves no report" {
    touch not-executable
    run_tool profile -- ./not-executable
    expect_error 1 not-executable 'Permission denied'
    run_tool profile -o out.folded -- ./missing
    expect_error 1 missing
    [[ ! -e out.folded ]]
}
