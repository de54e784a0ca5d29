#!/usr/bin/env bats
# The verifier gives up after a million instructions, and a newer kernel may need more for the same program. So
# none of ours may take more than half of that, with all of its options on.
# bats file_tags=kernel

load helpers/common

HALF_THE_LIMIT=500000

# expect_room PROGRAMS TOOL OPTION...: the tool has at least so many programs, and each is within the budget.
expect_room() {
    cp "$FIXTURES/chain" .
    make_cgroup
    start_tool "${@:2}" --cgroup "$CGROUP" --format json --lines --where runtime_thread=any
    expect_started_with_room "$@"
}

expect_started_with_room() {
    local counts count
    mapfile -t counts < <(cat "/proc/$TOOL_PID/fdinfo/"* 2>/dev/null | sed -n 's/^verified_insns:\s*//p' | sort -rn)
    echo "# ${*:2}: verified instructions: ${counts[*]}" >&3
    ((${#counts[@]} >= $1)) || fail "only ${#counts[@]} programs were found"
    for count in "${counts[@]}"; do
        expect_between 1 "$HALF_THE_LIMIT" "$count"
    done
    finish_tool INT
}

@test "the samplers' programs leave the verifier half of its limit" {
    expect_room 6 profile
    expect_room 6 profile --unwind fp
    expect_room 4 stackbuildid
}

@test "offcputime's programs leave the verifier half of its limit" {
    expect_room 10 offcputime
    expect_room 10 offcputime --exact
    expect_room 10 offcputime --timeline
    expect_room 10 offcputime --unwind fp
}

@test "walltime's programs leave the verifier half of its limit" {
    expect_room 14 walltime --timeline
    expect_room 14 walltime --unwind fp
}

@test "offwaketime's programs leave the verifier half of its limit" {
    expect_room 11 offwaketime
    expect_room 11 offwaketime --unwind fp
}

@test "runqslower's programs leave the verifier half of its limit" {
    expect_room 8 runqslower -U -c prefix
}

@test "the programs that time calls leave the verifier half of its limit" {
    expect_room 5 funcslower --inside -a 6 ./chain:main sys_getppid
}

@test "memleak's programs leave the verifier half of its limit" {
    cp "/usr/lib/$HOSTTYPE-linux-gnu/libc.so.6" .
    expect_room 3 memleak -O ./libc.so.6
    expect_room 3 memleak -O ./libc.so.6 -t
    expect_room 3 memleak --pages
}

@test "the longest names for --comm leave the verifier half of its limit" {
    local name
    name=$(mktemp -u "ws$(printf 'X%.0s' {1..251})")
    start_tool offcputime --comm="$name"{10..25} --format json --lines --where runtime_thread=any
    expect_started_with_room 10 offcputime --comm
}

@test "the probes' programs leave the verifier half of its limit" {
    local probes=('./chain:burn "%s", arg1' 'r:./chain:burn "%d", arg1' 'sys_chroot "%s", arg1')
    # The verifier skips the opcodes that no probe has.
    # shellcheck disable=SC2016
    probes+=('./chain:inner (STRCMP("abc", (char *)arg1) && $pid / arg1 + *(long *)arg1 > 2)')
    [[ ! -e /sys/bus/event_source/devices/kprobe ]] || probes+=('do_exit "%d", arg1')
    expect_room 7 trace -K -U "${probes[@]}"
    expect_room 7 trace -K -U --unwind fp "${probes[@]}"
    expect_room 6 stackcount ./chain:burn
    expect_room 6 stackcount sys_chroot
    expect_room 6 stackcount --timeline sys_chroot
}
