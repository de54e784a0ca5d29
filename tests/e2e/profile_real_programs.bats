#!/usr/bin/env bats
# profile on Debian's own programs, which are stripped and have no frame pointers.

load helpers/common
load helpers/profile


# rooted_in PROGRAM: matches a stack that starts where a thread of a stripped program does: at its nameless
# or exported _start, in clone, or in the loader. This does not rely on the tool's own [truncated].
rooted_in() {
    echo "^[^;]+;((\[$1\+0x\w+\]|_start);__libc_start_main|$THREAD_ROOT|_*clone3?|(_start;)?_dl_start\w*|\[ld-linux[^;]+)"
}

@test "xz: 99% of stacks reach their roots, and flamegraph.pl draws them" {
    seq 400000 >numbers
    sample -- xz -T2 --block-size=1MiB -k numbers
    xz --decompress --stdout numbers.xz | cmp - numbers

    expect_share 99 100 "$(rooted_in xz)|^xz;($SYSCALL_ROOT|ret_from_fork\w*)"
    expect_share 90 100 "$THREAD;\[liblzma\.so[.0-9]*\+0x\w+\]"
    expect_flame_graph
}

@test "redis-server under redis-benchmark: 99% of stacks reach their roots" {
    start redis-server --port 0 --unixsocket redis.sock --save '' >redis.log
    local server=$!
    wait_until grep -qi 'ready to accept' redis.log

    start_sampling -p $server
    redis-benchmark -s redis.sock -q -n 40000 -P 4 -t set,get,lpush,zadd,lrange_100 >/dev/null
    finish_tool INT

    expect_share 99 100 "$(rooted_in 'redis-[a-z-]+')"
    expect_share 90 100 'main;aeMain'
    expect_stack 'aeMain;...;readQueryFromClient;...;processCommand;...;call'
    expect_flame_graph
}
