#!/usr/bin/env bats
# walltime: its totals, --busy and --once.
# shellcheck disable=SC2016 # a nested class has a $ in its name

load helpers/common
load helpers/labels
load helpers/offcputime

LANGUAGES=$BATS_TEST_DIRNAME/../fixtures/languages

# A thread of `rhythms` starts its stopwatch after it takes its name, and stops it before it exits.
TIMED='!prctl|madvise|do_exit'

# wall ARG...: runs walltime to a good end, with folded output, and expects its accounts to balance.
wall() {
    run_tool walltime -f -v -F $((RATE / 2)) "$@"
    expect_status 0
    expect_balanced_counters
}

# expect_within PERCENT EXPECTED ACTUAL
expect_within() {
    expect_between $(($2 * (100 - $1) / 100)) $(($2 * (100 + $1) / 100)) "$3"
}

# expect_ran PERCENT NAME PATTERN: those stacks have the time that this stopwatch was on a CPU, within so much.
expect_ran() {
    local elapsed
    elapsed=$(measured "$2" elapsed)
    expect_between $(((elapsed - $(measured "$2" most)) * (100 - $1) / 100)) \
        $(((elapsed - $(measured "$2" least)) * (100 + $1) / 100)) "$(samples "$3")"
}

# bats test_tags=kernel
@test "a thread's total is its life, and its running time the kernel's, whatever its rhythm" {
    local name
    # Under emulation, the tool cannot keep up on a quarter of the one CPU.
    wall --labels thread_name,wait -- nice -n $((${TIME_SCALE:-0} ? 10 : 0)) "$FIXTURES/rhythms" 1500
    for name in short long mixed; do
        expect_within "$TOLERANCE" "$(measured $name elapsed)" "$(samples "^thread_name=$name" "$TIMED")"
        expect_ran $((TOLERANCE + 3)) $name "^thread_name=$name;wait=none"
    done
    expect_stack 'wait=none' 'start_thread;run_rhythm;mix;gulp;spin'
    expect_stack 'wait=sleep' 'start_thread;run_rhythm;mix;gulp'
}

wall_without_kprobes() {
    mount -t tmpfs tmpfs /sys/bus/event_source/devices
    run_tool walltime -f -F 99 --labels thread_name,wait -- "$FIXTURES/rhythms" 1000
    expect_status 0
}

# bats test_tags=guest
@test "that holds too where stacks are taken at switch-out" {
    in_mount_namespace wall_without_kprobes
    expect_within "$TOLERANCE" "$(measured long elapsed)" "$(samples '^thread_name=long' "$TIMED")"
    expect_stack 'wait=sleep' gulp
    expect_stack 'wait=runqueue' gulp
}

# bats test_tags=native
@test "the time of short runs does not go to the long ones" {
    wall -F 1999 --where wait=none -- "$FIXTURES/rhythms" 2000
    expect_ran 25 nibble 'mix;nibble'
    expect_ran 25 gulp 'mix;gulp'
}

# bats test_tags=kernel
@test "threads that outlast the run each have all of it, in every interval" {
    start "$FIXTURES/rhythms" 100000
    local target=$!
    wait_until has_named_threads $target
    wall -p $target --interval 200ms 1
    local name
    for name in short long mixed; do
        expect_within 1 "$(samples '^rhythms')" "$(samples "^$name")"
    done
    expect_between 1000000 $((PATIENCE * 1000000)) "$(samples '^rhythms')"
}

has_named_threads() {
    (($(sort -u /proc/"$1"/task/*/comm | wc -l) == 4))
}

@test "running time that no sample hit is [unsampled], up to a process's last switch" {
    run_tool walltime -F 1 --labels wait -f -- "$FIXTURES/contender" 50
    expect_between 50000 1000000 "$(samples '^wait=none')"
    expect_line report '^wait=none;\[unsampled\] [0-9]+$'
    expect_line log 'of the time ran \[unsampled\]'
}

@test "text gives each stack its wait and its thread, and pprof and JSON are read back" {
    run_tool walltime -U -- sleep 0.05
    expect_line report '^Tracing wall-clock time \(us\) of command sleep by user stack'
    grep -A 2 -x '    - *wait=sleep' report | tr -s ' \n' ' ' >last
    expect_line last '^ - wait=sleep - sleep \([0-9]+\) [0-9]{5,} $'

    local file
    for file in wall.json wall.pb.gz; do
        walltime -q -o $file -- sleep 0.05
        run_tool stackview -f --labels wait $file
        expect_between 49000 $((PATIENCE * 1000000)) "$(samples '^wait=sleep')"
        expect_stack '^wait=none'
    done
}

@test "--where trace_id gives one request's running and waiting, and no other's" {
    start_each "$LABELLED/glibc-program" burn 3
    watch_each walltime -f --labels wait --where "trace_id=$ACME_TRACE"
    expect_stack '^wait=none' for_acme
    expect_no_stack for_globex
    start_each "$LABELLED/glibc-tlsdesc" nap 4
    watch_each walltime -f --labels wait --where "trace_id=$ACME_TRACE"
    expect_between 112000 $((PATIENCE * 1000000)) "$(samples '^wait=sleep' 'for_acme;nap')"
    expect_no_stack for_globex
}

@test "--busy leaves out an idle pool and event loop, and keeps all that is held up" {
    start_blockers
    wall --busy -p "$BLOCKERS" 200ms
    expect_equal 'blockers child lock network other page_fault pipe poll sleep' "$(cut -d ';' -f 1 report | sort | xargs)"
    expect_within 1 $((4 * $(samples '^lock'))) $(($(counter 'filtered out') / 1000))
}

# bats test_tags=native
@test "--busy on an idle master says that its worker was left out" {
    start /usr/bin/python3 -Ic 'import os, signal; os.fork() and print("ready", flush=True); signal.pause()' >master.out
    local master=$!
    wait_until grep -q ready master.out
    wait_until grep -q '^State:.S' /proc/$master/status
    run_tool walltime --busy -p $master 10ms
    expect_line log 'its child was not traced; add --tree$'
}

# bats test_tags=native
@test "a read from a signalfd is a sleep, and a wait for work" {
    cat >alarm.py <<'END'
import ctypes, os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
signal.setitimer(signal.ITIMER_REAL, 0.2)
os.read(ctypes.CDLL(None).signalfd(-1, b"\xff" * 128, 0), 128)
END
    wall --labels wait -- /usr/bin/python3 -I alarm.py
    expect_stack '^wait=sleep' 'signalfd_[a-z_]*'
    wall --busy --labels wait -- /usr/bin/python3 -I alarm.py
    expect_no_stack '^wait=(sleep|other)' 'signalfd_[a-z_]*'
}

# group NAME: prints the paragraph of --once that has this thread, on one line.
group() {
    NAME=$1 perl -00 -ne 'print s/\n\s*/;/gr, "\n" if /^ +- +\Q$ENV{NAME}\E \(/m' report
}

# expect_group NAME REGEX
expect_group() {
    group "$1" >paragraph
    expect_line paragraph "$2"
}

# bats test_tags=kernel
@test "--once has each thread once, running or not, with like threads grouped and the largest group last" {
    start_blockers
    start "$FIXTURES/contender" 100000
    local spinner=$!
    wait_until is_burning $spinner
    run_tool walltime --once -U -p "$BLOCKERS,$spinner"
    expect_status 0
    expect_line log '^walltime: 14 threads, 100.0% whole stacks, .* 0 lost'
    expect_group lock "^1 thread, wait=lock;.*;on_lock;run_blocker;.*;- +lock \($BLOCKERS/$(tid_of "$BLOCKERS" lock)\);$"
    expect_group page_fault '^1 thread, wait=page_fault;on_page_fault;'
    expect_group contender '^1 thread, wait=(none|runqueue);(.*;)?burn;contend;main;'
    expect_group idle-1 '^3 threads, wait=lock;.*;in_pool;.*idle-1 .*idle-2 .*idle-3 '
    expect_line <(tail -n 1 report) idle-3
}

is_burning() {
    (($(cut -d ' ' -f 1 "/proc/$1/schedstat") > 50000000 * ${TIME_SCALE:-1}))
}

@test "--once counts threads in other formats, also those that switch all the time" {
    start "$FIXTURES/ping_pong" 100000000
    wait_until is_burning $!
    run_tool walltime --once -f -p $!
    expect_equal "$(find /proc/$!/task -mindepth 1 -maxdepth 1 | wc -l)" "$(samples)"
    expect_equal '1 1' "$(samples 'ping') $(samples 'pong')"
}

# bats test_tags=native
@test "--once has Python's frames and names, and --busy knows its pools" {
    cat >pools.py <<'END'
import concurrent.futures, queue, threading, time
def on_lock(): lock.acquire()
lock = threading.Lock()
lock.acquire()
threading.Thread(target=on_lock, name="a clerk with a long name").start()
threading.Thread(target=queue.Queue().get, name="consumer").start()
idle, busy = (concurrent.futures.ThreadPoolExecutor(1, name) for name in ("idle", "busy"))
idle.submit(int).result()
busy.submit(time.sleep, 1000).result()
END
    start /usr/bin/python3 -I pools.py
    local target=$!
    wait_until has_python_groups $target
    expect_group 'a clerk with a long name' 'wait=lock;.*;on_lock \[pools.py\];'
    run_tool walltime --once --busy -p $target
    expect_equal 'MainThread,a clerk with a long name,busy_0' "$(sed -En 's/^ +- +(.*) \(.*/\1/p' report | sort | paste -sd ,)"
}

# bats test_tags=native
@test "a timeline has Python's names for the lanes" {
    start /usr/bin/python3 -I -u -c 'import threading, time
threading.Thread(target=time.sleep, args=[1000], name="night porter").start()
print("ready")' >target.out
    wait_until grep -qx ready target.out
    run_tool walltime --timeline --format json -p $! 100ms
    expect_line report '"runtime_thread":"night porter"'
}

has_python_groups() {
    run_tool walltime --once -U -p "$1"
    group busy_0 | grep -q wait=sleep && group MainThread | grep -q 'Condition.wait .*Future.result'
}

# A JVM's own threads wake now and then, and are busy at that moment. This takes such threads out of the report.
keep_blocked_threads() {
    perl -00 -i -ne 'print unless /^\d+ threads?, wait=(none|runqueue)$/m' report
}

# bats test_tags=native,x86
@test "--once has Java's frames and names, and --busy keeps a contended monitor" {
    start java -cp "$FIXTURES" Shop wait >target.out
    wait_until grep -qx ready target.out
    run_tool walltime --once -U -p $!
    expect_group monitor '^1 thread, wait=lock;.*;Shop\$Clerk.waitFor;Shop\$Clerk.run;'
    expect_group socket ';java.net.ServerSocket.accept;Shop\$Clerk.waitFor;'
    expect_group 'Reference Handler' 'waitForReferencePendingList'
    run_tool walltime --once --busy -U -p $!
    keep_blocked_threads
    expect_group monitor waitFor
    expect_group future waitFor
    expect_no_line report '^ +- +(socket|Reference Handler|Finalizer|C2 CompilerThread0) '
}

# bats test_tags=native,x86
@test "Java's sleep is no lock, and --busy keeps a full queue, a join and a child, and none of the JVM's own threads" {
    start_java_waits
    run_tool walltime --once --busy -U -p "$JAVA"
    keep_blocked_threads
    expect_equal 'joiner parent producer sleeper' "$(sed -En 's/^ +- +(.*) \(.*/\1/p' report | grep -v reaper | sort | xargs)"
    expect_group sleeper '^1 thread, wait=sleep;'
    expect_group producer '^1 thread, wait=lock;'
}

# bats test_tags=native
@test "--busy keeps Python's waits for a full queue and for a child's output" {
    cat >held.py <<'END'
import queue, subprocess, threading, time
full = queue.Queue(1)
full.put(1)
threading.Thread(target=full.put, args=[2], daemon=True).start()
subprocess.run(["sleep", "0.3"], capture_output=True)
END
    wall --busy -- /usr/bin/python3 -I held.py
    expect_between 150000 $((PATIENCE * 1000000)) "$(samples 'Queue.put .queue.py.')"
    expect_between 150000 $((PATIENCE * 1000000)) "$(samples 'Popen._communicate .subprocess.py.')"
}

# bats test_tags=native,x86
@test "--busy keeps the time that execSync holds up Node.js" {
    wall --busy -- node -e 'require("child_process").execSync("sleep 0.3")'
    expect_between 150000 $((PATIENCE * 1000000)) "$(samples 'node::SyncProcessRunner::[^;]*;uv_run;...;epoll_p?wait')"
}

# bats test_tags=native,x86
@test "--once has JavaScript's frames" {
    start node "$LANGUAGES/shop.js" wait 0 >target.out
    wait_until grep -qx ready target.out
    wait_until has_waiting_script $!
}

has_waiting_script() {
    run_tool walltime --once -U -p "$1"
    tr -s ' \n' ' ' <report | grep -q 'waitFor \[shop.js\] reserve \[shop.js\] order \[shop.js\]'
}

@test "options that cannot go together are refused" {
    run_tool walltime --once 5
    expect_error 2 'one moment'
    run_tool walltime --once -- true
    expect_error 2 'one moment'
    run_tool walltime --busy --raw -- true
    expect_error 2 'names of frames'
    run_tool walltime -F 0 -- true
    expect_error 2 'frequency for -F'
}

ran_us() {
    awk '{ printf "%d\n", $1 / 1000 }' "/proc/$1/schedstat"
}

has_run_until() {
    (($(ran_us "$1") >= $2))
}

@test "a thread that leaves the cgroup keeps the time that it ran there" {
    local spinner before ran
    make_cgroup
    mkdir "$CGROUP/inside"
    start sh -c 'while :; do :; done'
    spinner=$!
    echo $spinner >"$CGROUP/inside/cgroup.procs"
    start_tool walltime -f -F 1 --labels wait --cgroup "$CGROUP/inside"
    before=$(ran_us $spinner)
    wait_until has_run_until $spinner $((before + 300000))
    ran=$(($(ran_us $spinner) - before))
    echo $spinner >"$CGROUP/cgroup.procs"
    wait_until has_run_until $spinner $((before + ran + 100000))
    kill -STOP $spinner
    finish_tool INT
    rmdir "$CGROUP/inside"
    expect_between $((ran * 95 / 100)) $(($(ran_us $spinner) - before + 500000)) "$(samples '^wait=none')"
}
