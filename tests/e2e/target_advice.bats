#!/usr/bin/env bats
# An error about a target advises only what fits its cause.


load helpers/common

@test "a script whose interpreter is missing is not called misspelled" {
    echo '#!/no/such/shell' >orphan
    chmod +x orphan
    run_tool profile -q -f -- ./orphan
    expect_error 1 'its interpreter is missing'
    PATH=$PWD:$PATH run_tool profile -q -f -- orphan
    expect_error 1 'its interpreter is missing'
    run_tool profile -q -f -- ./orpha
    expect_error 1 'check its spelling$'
}

@test "a program that is being written is not called unexecutable" {
    cp "$FIXTURES/chain" .
    run_tool profile -q -f -- ./chain 4>>chain
    expect_error 1 'Text file busy$'
}

@test "only a cgroup that lacks its mount point is told to have it" {
    run_tool profile --cgroup /no-such.slice
    expect_error 1 'give its whole path'
    run_tool profile --cgroup /sys/fs/cgroup/no-such.slice
    expect_error 1 'No such file or directory$'
}

@test "only a pinned map that is missing is to be created" {
    run_tool profile --cgroupmap "$PWD/missing"
    expect_error 1 'bpftool map create'
    touch plain
    run_tool profile --cgroupmap "$PWD/plain"
    expect_error 1 'cannot open the pinned map [^;]*$'
}

name_hidden_process() {
    mount -t proc -o hidepid=invisible proc /proc
    run_tool setpriv --reuid 65534 --regid 65534 --clear-groups /proc/self/fd/4 -p $$ 4<"$BIN/profile"
    expect_error 1 "/proc hides process $$"
}

@test "a process that /proc hides is not said to be missing" {
    in_mount_namespace name_hidden_process
}
