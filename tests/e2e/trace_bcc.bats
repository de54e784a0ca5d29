#!/usr/bin/env bats
# The 35 probes in the examples, manual and help of bcc's trace, as they are written there. Where one names
# something that is gone, the message must name its successor, and that is fired in its place.
# shellcheck disable=SC2016 # $task is the probe language's

load helpers/common
load helpers/trace

# trace_documented MODE ARGUMENT...: with -p, so that a probe on a system library traps no other process.
trace_documented() {
    use documented
    rm -f app.gate
    start_gated app ./documented "$1"
    start_tool trace -p $! "${@:2}"
    open_gate app
    finish_tool
}

# Prints what the fixture said under this heading.
said() {
    sed -n "s/^$1 //p" app.out
}

@test "the probes on libc" {
    trace_documented user 'c:malloc "size = %d", arg1' ':c:malloc "again = %d", arg1' \
        'c:open (arg2 == 42) "%s %d", arg1, arg2' 'p:c:write (arg1 == 1) "writing %d bytes to STDOUT", arg3' \
        'p:c:open (STRCMP("test.txt", arg1)) "opening %s", arg1' 'p:c:open(char *filename) "opening %s", filename' \
        'r:c:read ((int)retval < 0) "read failed: %d", retval' \
        'r:c:write ((int)retval < 0) "write failed: %d", retval' 'r:c:malloc (retval) "allocated = %x", retval'
    expect_event 'malloc size = 12345'
    expect_event 'malloc again = 12345'
    expect_event "malloc allocated = $(said block)"
    diff - <(events | grep -v ^malloc | sort) <<END
open opening other.txt
open opening test.txt
open opening test.txt
open test.txt 42
read read failed: -1
write write failed: -1
write writing $(tail -n +2 app.out | wc -c) bytes to STDOUT
END
}

# bats test_tags=x86
@test "the probes on offsets" {
    use a.out
    run_tool trace 'p:./a.out:main+0xd "%x", ctx->dx' 'p:./a.out:main+0x25 "%x", ctx->dx' -- ./a.out
    expect_events 'main a' 'main b'
}

@test "the probe on bash's readline" {
    mkfifo keys
    start sh -c 'exec bash --norc -i <>keys 2>screen'
    local shell=$!
    wait_until grep -qs '[#$] $' screen
    start_tool trace -p $shell 'r:bash:readline "%s", retval'
    printf '%s\n' ': too early' ': hello' 'unset HISTFILE; exit' >keys
    finish_tool
    expect_events 'readline : hello' 'readline unset HISTFILE; exit'
}

@test "the probe on libtinfo, which is not in /usr/lib64 everywhere" {
    [[ -e /usr/lib64/libtinfo.so ]] ||
        expect_refusal 'r:/usr/lib64/libtinfo.so:curses_version "Version=%s", retval' 'tinfo'
    trace_documented user 'r:tinfo:curses_version "Version=%s", retval'
    expect_events "curses_version Version=$(said version)"
}

@test "the USDT probes on libpthread, whose function is the way where libc has no notes" {
    use documented
    start_gated idle ./documented user
    local probe idle=$!
    if ! readelf --notes "$(ldd documented | awk '$1 == "libc.so.6" { print $3 }')" | grep -q stapsdt; then
        for probe in 'pthread_create "%U", arg3' 'pthread_create "start addr = %llx", arg3' \
            'pthread_create (arg4 != 0)' 'libpthread:pthread_create (arg4 != 0)'; do
            run_tool trace -p $idle "u:pthread:$probe"
            expect_status 1
            expect_line log 'p:(c|pthread):pthread_create'
        done
    fi
    for probe in p:c u:./documented u:./documented:libpthread; do
        trace_documented user "$probe"':pthread_create "%U", arg3' "$probe"':pthread_create (arg4 != 0)' \
            "$probe"':pthread_create "start addr = %llx", arg3'
        expect_equal "pthread_create
pthread_create start addr = $(said thread_main)
pthread_create thread_main+0x0 [documented]" "$(events | sed 's/^libpthread://' | sort)"
    done
}

@test "the USDT probe on ruby, in a stand-in with the same note" {
    cp "$FIXTURES/probed/documented" ruby
    start_gated app ./ruby user
    PATH=$PWD:$PATH start_tool trace -p $! 'u:ruby:method__entry "%s.%s", arg1, arg2'
    open_gate app
    finish_tool
    expect_events 'method__entry Kernel.puts'
}

# bats test_tags=x86
@test "the probes on system calls, by their old names" {
    trace_documented syscalls -B sys_open 'sys_execve "%s", arg1' 'sys_read (arg3 > 20000) "read %d bytes", arg3' \
        'r::sys_futex "%d", retval' \
        'p::SyS_nanosleep(struct timespec *ts) "sleep for %lld ns", ts->tv_nsec' \
        'sys_setsockopt(int fd, int level, int optname, char* optval, int optlen)(level==0 && optname == 1 && STRCMP("{0x6C, 0x00, 0x00, 0x00}", optval))'
    expect_events sys_open 'sys_execve /no/such/file' 'sys_read read 20001 bytes' 'sys_futex -11' \
        'SyS_nanosleep sleep for 1234 ns' sys_setsockopt
}

@test "the probes on system calls in a cgroup" {
    use documented
    make_cgroup
    start_gated app "${IN_CGROUP[@]}" "$CGROUP" ./documented syscalls
    start_tool trace -c "$CGROUP" "$SYSCALL_PREFIX"{nanosleep,clone}
    ./documented syscalls
    open_gate app
    finish_tool
    expect_events "$SYSCALL_PREFIX"{nanosleep,clone}
}

# successor PROBE: prints the function to use for it: its own, or the one that the message names.
successor() {
    local name=${1#*::}
    name=${name%%[+( ]*}
    if has_kernel_function "$name"; then
        echo "$name"
    else
        run_tool trace "$1" -- true
        sed -n "s/^trace: the kernel has no function $name; use //p" log | grep .
    fi
}

# bats test_tags=guest
@test "the probes on do_sys_open, which is there but no longer called" {
    trace_documented kernel do_sys_open{,at2} 'do_sys_open'{,at2}' "%s", arg2@user' \
        'r::do_sys_open'{,at2}' "%llx", retval'
    expect_line log 'seldom calls do_sys_open; use do_sys_openat2'
    expect_equal 1 "$(grep -c seldom log)"
    expect_event do_sys_openat2
    expect_event 'do_sys_openat2 /etc/passwd'
    expect_event 'do_sys_openat2 3'
}

# bats test_tags=guest,x86
@test "the probes on sockets, tasks and memory" {
    local kfree_skb kmalloc
    kfree_skb=$(successor kfree_skb+0x12)
    kmalloc=$(successor 'r::__kmalloc (retval == 0) "kmalloc failed!"')
    # The function's own code starts after the call that ftrace patches, and after endbr64 if there is one.
    local offset=5
    ! has_kernel_function ibt_selftest || offset=9
    trace_documented kernel 'udpv6_sendmsg(struct sock *sk) (sk->sk_dport == 13568)' \
        'mntns_install "users = %d", $task->fs->users' "$kfree_skb+$offset \"%K\", ctx->ip - 1" \
        "r::$kmalloc (retval == 0) \"kmalloc failed!\"" "r::$kmalloc (retval != 0) \"%llx\", retval"
    expect_equal 1 "$(events | grep -cx udpv6_sendmsg)"
    expect_event 'mntns_install users = 1'
    expect_event "$kfree_skb $kfree_skb\\+0x$offset"
    expect_event "$kmalloc ffff[0-9a-f]{12}"
    expect_no_line report 'failed'
}

# bats test_tags=guest,x86
@test "the probes on uprobes, CPU quotas and disks" {
    use calls
    make_cgroup
    echo +cpu >"$CGROUP/../cgroup.subtree_control"
    echo '90000 100000' >"$CGROUP/cpu.max"
    modprobe loop
    truncate --size 1M disk
    local disk
    disk=$(losetup --find --show disk)

    # Recent kernels have the first only inlined into the second.
    local account=__account_cfs_rq_runtime
    grep -qw $account /proc/kallsyms || account=update_curr

    start_tool trace 'p::uprobe_register(struct inode *inode) "a_ops = %llx", inode->i_mapping->a_ops' \
        "p::$account"'(struct cfs_rq *cfs_rq) "%d", cfs_rq->runtime_remaining' \
        't:block:block_rq_complete "sectors=%d", args->nr_sector'
    "${IN_CGROUP[@]}" "$CGROUP" dd if="$disk" of=/dev/null iflag=direct bs=$((24 * 512)) count=1
    losetup --detach "$disk"
    stackcount ./calls:tick -- true
    finish_tool INT
    expect_event "uprobe_register a_ops = $(awk '$3 == "shmem_aops" { print $1 }' /proc/kallsyms)"
    expect_event "$account -?[0-9]+"
    expect_event 'block_rq_complete sectors=24'
}

# bats test_tags=guest
@test "the probe on timer events, with -K -A -M" {
    run_tool trace -K -A -M 20 clockevents_program_event
    expect_status 0
    expect_equal 20 "$(awk '/^-->COUNT/ { sum += $2 } END { print sum }' report)"
    event_stacks >stacks
    expect_line stacks '^clockevents_program_event: clockevents_program_event .*hrtimer'
    expect_line report '^0 +0 +swapper/[0-9]+ '
}
