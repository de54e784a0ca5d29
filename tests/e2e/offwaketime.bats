#!/usr/bin/env bats
# Who ended each wait. In folded text a waker's frames follow "--", from its leaf to its name.
# shellcheck disable=SC2016

load helpers/common
load helpers/offcputime

# watch_scene SCENE ROUNDS OPTION...: some kernels now and then skip our hook in a timer's interrupt, so a scene
# that needs that waker gets more than one round.
watch_scene() {
    run_tool offwaketime "${@:3}" -- "$FIXTURES/wakers" "$1" "$2"
    expect_status 0
}

WOKEN='--;try_to_wake_up'
ACTOR="repeat;act;start_thread;...;$THREAD_ROOT"
BY_HOLDER="want_mutex;...;schedule;...;$WOKEN;...;let_go;holder;$ACTOR;holder$"

@test "the holder of a mutex is named, with both stacks whole" {
    watch_scene mutex 3 -f -v
    expect_balanced_counters
    expect_every 'want_mutex;...;do_futex;...;--' "$THREAD;act;repeat;contender;$BY_HOLDER"
    expect_measured contender ^contender repeat
}

# bats test_tags=kernel
@test "a timer's wakeup is never charged to the task that it interrupted" {
    watch_scene timer 100 -f
    expect_every '^napper;...;do_nanosleep;...;--' "$WOKEN;(wake_up_process;)?hrtimer_wakeup;...;\[timer\]$|--;\[not sampled\]$"
    expect_between 150000 "$(measured napper elapsed)" "$(samples ^napper '\[timer\]$')"
    expect_no_stack '^napper;...;do_nanosleep' '--;...;(spinner|do_syscall_64|do_idle)'
}

# bats test_tags=kernel
@test "the softirq that a sender runs for loopback is the sender's" {
    watch_scene loopback 3 -f
    expect_stack "^receiver;...;$WOKEN;...;net_rx_action;...;tcp_sendmsg;...;sender;$ACTOR;sender$"
    expect_no_stack '^receiver;...;tcp_recvmsg' '\[(timer|interrupt|disk)\]$'
}

# start_udp NAME CPU CODE: perl under that name, with a socket in S and the receiver's address in $to.
start_udp() {
    cp "$(command -v perl)" "$1"
    start taskset --cpu-list "$2" "./$1" -MSocket -e \
        'socket S, AF_INET, SOCK_DGRAM, 0; $to = sockaddr_in 4000, INADDR_LOOPBACK;' -e "$3"
}

# bats test_tags=guest
@test "a packet that is steered from another CPU is not charged to the sender that delivers it" {
    local steering=/sys/class/net/lo/queues/rx-0/rps_cpus
    set_second_guest_cpu 1
    start_udp receiver 0 'bind S, $to or die; 1 while defined recv S, $_, 1, 0'
    local receiver=$!
    start_udp sender 0 'select undef, undef, undef, 0.002 while send S, "x", 0, $to'
    start_udp bystander 1 'send S, "x", 0, sockaddr_in 4001, INADDR_LOOPBACK while 1'
    echo 2 >$steering
    run_tool offwaketime -f -K --exact --labels waker -p $receiver 2
    echo 0 >$steering
    set_second_guest_cpu 0
    expect_status 0
    expect_line report '^waker=\[network\];'
    expect_no_line report '^waker=bystander;.*udp_rcv'
}

# bats test_tags=native
@test "where stacks are sampled, totals stay exact and no wait gets another's waker" {
    local off=0 margin taken name
    # As batch jobs they do not preempt their wakers, who on one CPU would then never have to wait.
    noting_stolen run_tool chrt --batch 0 offwaketime -f -v -- "$FIXTURES/wakers" storm 30000
    expect_status 0
    taken=$((STOLEN + $(counter 'lost, buffer full') / 1000))
    expect_balanced_counters
    expect_line log 'stacks were sampled for [1-9]'
    # Summed, since the scheduler's clock gives each switch's time to one side or the other.
    for name in listener left right; do off=$((off + $(measured $name))); done
    margin=$((off * TOLERANCE / 100))
    expect_between $((off - margin - taken)) $((off + margin)) "$(samples '^(listener|left|right);...;act;repeat')"
    expect_stack "hear_left;...;$WOKEN;...;left;$ACTOR;left$"
    expect_stack "hear_right;...;$WOKEN;...;right;$ACTOR;right$"
    expect_no_stack 'hear_left;...;[a-z_]*pipe_read;...;--' '!left$' '!--;\[not sampled\]$'
    expect_no_stack 'hear_right;...;[a-z_]*pipe_read;...;--' '!right$' '!--;\[not sampled\]$'
}

FRONT="^front;...;$WOKEN;...;middle;$ACTOR;middle"
MIDDLE="--;$THREAD_ROOT;...;middle;ask_back;...;$WOKEN;...;[a-z]+_back;$ACTOR;back"

@test "--chain follows the wait that held each waker up, as many hops as it is told" {
    watch_scene chain 1 -f
    expect_stack "$FRONT$"
    watch_scene chain 1 -f --chain 1
    expect_stack "$FRONT;$MIDDLE$"
    watch_scene chain 2 -f --chain 16
    expect_stack "$FRONT;$MIDDLE;--;...;sleeping_back;...;do_nanosleep;...;$WOKEN;...;\[timer\]$"
}

@test "a chain ends at a waker that was at work" {
    watch_scene work 3 -f --chain 3
    expect_stack "$FRONT;$MIDDLE$"
    expect_no_stack 'working_back;...;back;--;...;do_nanosleep'
}

@test "a chain passes through a child that has exited" {
    run_tool offwaketime -f --chain 1 -- sh -c 'sleep 0.15; sleep 0.15; :'
    expect_stack "^sh;...;do_wait;...;$WOKEN;...;do_exit;...;sleep;--;...;do_nanosleep;...;\[timer\]$"
}

# wake_from_outside OPTION...: a shell that is no target, whose pid is in $WAKER, opens a fixture's gate.
wake_from_outside() {
    start_gated target "$FIXTURES/chain"
    local target=$!
    wait_until grep -q '^State:.S' "/proc/$target/status"
    start_tool offwaketime -p "$target" "$@"
    sleep 0.1
    cp "$BASH" outsider
    start ./outsider -c 'echo 1<>target.gate; exec sleep 100'
    WAKER=$!
    finish_tool
}

@test "a waker that is no target gives its name, its pid and its kernel stack, and no more" {
    wake_from_outside --format json
    jq -c 'select(.waker.name == "outsider")' report >found
    expect_equal "$WAKER $WAKER outsider" "$(jq -r '"\(.waker.pid) \(.labels.waker_pid) \(.labels.waker)"' found | sort -u)"
    expect_equal true "$(jq '.waker.frames[].kernel' found | sort -u)"
    expect_line found '"name":"try_to_wake_up"'
}

# bats test_tags=kernel,guest
@test "--all-wakers adds its user stack" {
    wake_from_outside -f --all-wakers
    expect_stack "wait_at_gate;...;$WOKEN;...;echo_builtin;...;main;...;_start;outsider$"
    expect_no_stack '^(?!chain)[^;]+'
}

trace_without_kprobes() {
    mount -t tmpfs tmpfs /sys/bus/event_source/devices
    run_tool offwaketime -f -v -- "$FIXTURES/wakers" mutex 3
}

# bats test_tags=kernel,guest
@test "wakers are also found where stacks are taken at switch-out" {
    ! has_resume_tracepoint || skip "this kernel has the tracepoint"
    in_mount_namespace trace_without_kprobes
    expect_line log '^offwaketime: stacks are taken at switch-out$'
    expect_every 'want_mutex;...;do_futex;...;--' "$BY_HOLDER"
}

@test "the text layout is bcc's" {
    watch_scene mutex 2 -d 100
    expect_line report '^Tracing blocked time \(us\) by user \+ kernel off-CPU and waker stack for 100 secs\.$'
    perl -0777 -ne 'exit !/\n\n {4}waker: {11}holder \d+\n(.+\n)+ {4}holder\n {4}let_go\n(.+\n)+ {4}-\n(.+\n)+ {4}try_to_wake_up
 {4}-- {15}--\n(.+\n)+ {4}-\n(.+\n)+ {4}want_mutex\n {4}contender\n(.+\n)+ {4}target: {10}contender \d+\n {8}\d+\n\n/' report
}

@test "-U and -K apply to both stacks, and an interrupt is still told apart" {
    watch_scene chain 2 -f -U --chain 2
    expect_stack '^front;...;read;--;...;middle;--;...;ask_back;...;back;--;...;--;\[timer\]$'
    expect_no_stack 'schedule|try_to_wake_up'
    watch_scene mutex 2 -f -K
    expect_stack "^contender;...;$WOKEN;...;holder$"
    expect_no_stack 'repeat'
}

@test "the waker and the kind of wait are labels" {
    watch_scene mutex 2 -f --labels thread_name,waker,wait --where waker=holder
    expect_stack "^thread_name=contender;waker=holder;wait=lock;...;$BY_HOLDER"
    expect_no_stack '!waker=holder'
}

@test "--where picks a waker with no --labels" {
    watch_scene mutex 2 -f --where waker=holder
    expect_stack "$BY_HOLDER"
    expect_no_stack '!holder$'
}

@test "--summary says who waited on whom and where, largest first" {
    watch_scene chain 1 --summary --chain 2
    awk '$4 == "target" && $7 == "front" && $3 == "pipe" { print; for (i = 0; i < 5 && getline; i++) print; exit }' report >entry
    perl -0777 -ne 'exit !/\A +[1-9]\d{5,} +1 pipe +target .* front < repeat.*\n +waker +\d+ +\d+ +middle .*middle < repeat.*
 +waited .*ask_back < middle.*\n +waker .* back .*sleeping_back.*\n +waited .*sleeping_back.*\n +waker +\[timer\] /' entry
    awk '$4 == "target" { print $1 }' report | sort --check --numeric-sort --reverse
}

@test "a wait that never ended is in the summary, with no waker" {
    start sleep 100
    wait_until grep -q nanosleep "/proc/$!/wchan"
    run_tool offwaketime --summary -p $! 0.2
    expect_line <(grep -A 1 -E "^ +[1-9][0-9]{5,} +1 sleep +target +$! " report) '^ +waker +\[none\] +-$'
}

@test "the summary names the call that a stripped program waits in" {
    strip -o wakers "$FIXTURES/wakers"
    run_tool offwaketime --summary -- ./wakers chain 1
    expect_line report ' pipe +target .* front +read < \[wakers\+0x'
}

# bats test_tags=native,x86
@test "an idle Java pool is in the library and not in a stub, and --busy leaves it out of the summary" {
    start_java_waits
    run_tool offwaketime --summary -p "$JAVA" 0.2
    expect_line report ' pool-1-thread-1 +jdk.internal.misc.Unsafe.park < '
    expect_no_line report call_stub
    run_tool offcputime --summary --wide -p "$JAVA" 0.1
    expect_line report ' - +pool-1-thread-1 '
    run_tool offwaketime --summary --busy -p "$JAVA" 0.2
    expect_line report ' sleep +target .* sleeper +Waits'
    expect_no_line report ' lock +target .* (pool-1-thread-1|GC Thread#0|Finalizer) '
    expect_line log 'filtered out'
}

@test "every format that is read back keeps the chain, and symbolize names the wakers' frames" {
    local format chain="^([^;]+;)?$THREAD_ROOT;...;front;...;$WOKEN;...;put;middle;$ACTOR;middle;$MIDDLE$"
    strip -o wakers "$FIXTURES/wakers"
    for format in folded json pprof; do
        run_tool offwaketime --chain 1 --raw --format $format -o raw.$format -- ./wakers chain 1
        run_tool symbolize -f --symbols "$FIXTURES/wakers" raw.$format
        expect_stack "$chain"
        run_tool offwaketime --chain 1 --format $format -o named.$format -- "$FIXTURES/wakers" chain 1
        run_tool stackview -f named.$format
        expect_stack "$chain"
    done
    for format in top svg; do
        run_tool stackview --format $format named.json
        expect_line report '\[timer\]'
    done
}

@test "a waker's inlined functions keep their order in every format that symbolize reads" {
    local format
    strip -o wakers "$FIXTURES/wakers"
    run_tool offwaketime --raw -o raw.text -- ./wakers mutex 2
    run_tool symbolize --symbols "$FIXTURES/wakers" --filter raw.text
    expect_equal 'let_go|unlock (inlined)' "$(sed -n 's/^ *//; /^waker:/,/^--/p' report | grep -m 1 -A 1 let_go | paste -sd '|')"
    for format in folded json pprof; do
        run_tool offwaketime --format $format -o named.$format -- "$FIXTURES/wakers" mutex 2
        run_tool symbolize -f named.$format
        expect_every 'futex_wake;...;let_go' 'unlock;let_go;holder'
    done
}

@test "options that cannot hold together are refused" {
    run_tool offwaketime --chain 17 -- true
    expect_error 2 --chain 16
    run_tool offwaketime --summary -f -- true
    expect_error 2 'summary is a table'
    run_tool offwaketime --all-wakers -K -- true
    expect_error 2 'all-wakers adds user stacks'
}
