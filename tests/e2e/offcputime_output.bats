#!/usr/bin/env bats
# The layouts of offcputime, its names, and its answers to bad input.

load helpers/common
load helpers/offcputime

# glance ARG...: traces the endless service for a moment.
glance() {
    [[ -n ${SERVICE-} ]] || start_service
    start_tool offcputime -p "$SERVICE" "$@"
    sleep 0.1
    finish_tool INT
}

# refuses STATUS REGEX ARG...
refuses() {
    run_tool offcputime "${@:3}" -- touch ran
    expect_error "$1" "$2"
    [[ ! -e ran ]] || fail "the command was started"
}

@test "text has bcc's header, bare names, the thread's id, and the largest total last" {
    glance
    expect_equal "Tracing off-CPU time (us) of PIDs $SERVICE by user + kernel stack... Hit Ctrl-C to end." \
        "$(head -n 1 report)"
    expect_line report '^    deadlock$'
    expect_line report "^    - {16}stuck \($(tid_of "$SERVICE" stuck)\)$"
    grep -E '^ {8}[0-9]+$' report | sort -n -c
}

@test "-s adds offsets, and -d a line between the two stacks" {
    glance -s -d
    expect_line report '^    deadlock\+0x[0-9a-f]+$'
    expect_line report '^    --$'
}

@test "-U and -K each leave out the other stack" {
    glance -f -U
    expect_stack deadlock
    expect_no_stack "$IN_SYSCALL"
    glance -f -K
    expect_stack "^stuck;...;$IN_SYSCALL"
    expect_no_stack deadlock
}

@test "flamegraph.pl takes the folded output" {
    glance -f
    perl /usr/share/perl5/Devel/NYTProf/flamegraph.pl --color=io --countname=us report >graph.svg 2>graph.log
    expect_empty graph.log
    expect_line graph.svg 'deadlock \([0-9,]+ us'
}

@test "--summary has a row for each thread, worst first" {
    glance --summary
    expect_line report '^PID +TID +THREAD +BLOCKED_US +SHARE +WAITS +MEAN_US +MIN_US +MAX_US +TOP_LEAF$'
    expect_equal 7 "$(grep -c "^$SERVICE " report)"
    awk -v pid="$SERVICE" '$1 == pid { print $4 }' report | sort -n -r -c

    local total
    total=$(cell stuck BLOCKED_US)
    expect_line report "^$SERVICE +$(tid_of "$SERVICE" stuck) +stuck +$total +100\.0% +1( +$total){3} .*(futex|lock)"
    expect_equal "$(cell sleeper TOP_LEAF)" "$(cell napper TOP_LEAF)"
}

@test "--wide tells processes apart by the titles that they had for longest, after they have exited" {
    # shellcheck disable=SC2016
    run_tool offcputime --summary --wide -- perl -e '
        for my $role ("writer", "client\e[1m") {
            next if fork;
            for (["starting", 0.01], [$role, 1], ["leaving", 0.01]) {
                $0 = "one-database-of: $$_[0]";
                select undef, undef, undef, $$_[1];
            }
            exit;
        }
        1 while wait > 0'
    expect_line report ' MAX_US TOP_LEAF +APP_FRAME +RUNTIME_THREAD TITLE$'
    expect_line report ' one-database-of .* - +one-database-of: writer$'
    expect_line report ' one-database-of .* - +one-database-of: client\\x1b\[1m$'
}

@test "--wide passes over libc for the application's frame" {
    glance --summary --wide
    expect_equal deadlock "$(cell stuck APP_FRAME)"
    expect_line report " stuck .* - +$FIXTURES/service$"
}

@test "--wide passes over Python, its standard library and packages, and has Python's names for threads" {
    mkdir site-packages
    echo 'import time
def doze(): time.sleep(0.5)' >site-packages/vendored.py
    echo 'import queue, threading, vendored
orders = queue.Queue()
def take_order(): orders.get()
def keep_shop(): vendored.doze()
threading.Thread(target=take_order, name="order taker").start()
keep_shop()
orders.put(1)' >shop.py
    PYTHONPATH=$PWD/site-packages run_tool offcputime --summary --wide -- /usr/bin/python3 shop.py
    expect_line report ' take_order \[shop.py\] +order taker +/usr/bin/python3 shop.py$'
    expect_line report ' keep_shop \[shop.py\] +MainThread +/usr/bin/python3 shop.py$'
}

# bats test_tags=native
@test "--summary counts every wait of a thread whose stacks are sampled" {
    run_tool offcputime --summary --state sleeping -- "$FIXTURES/waits" periodic
    expect_line log 'stacks were sampled'
    # A nap that is over before the thread has left its CPU is no wait.
    local naps=$(($(measured brief laps) + $(measured longer laps) + $(measured rare laps)))
    expect_between $((naps * 98 / 100)) $((naps + 5)) "$(cell waits WAITS)"
    expect_between -1 1 $(($(cell waits MEAN_US) - $(cell waits BLOCKED_US) / $(cell waits WAITS)))
    (($(cell waits MIN_US) < 150 && $(cell waits MAX_US) >= 550))
}

@test "--symbols names a stripped program that is dead and deleted, by either way of unwinding" {
    local unwind
    for unwind in auto fp; do
        fixture_as doomed service-frame-pointers-stripped
        account --unwind $unwind --symbols "$FIXTURES/service-frame-pointers" -- sh -c './doomed 50 && rm doomed'
        expect_stack '^napper' 'run_worker;timed'
    done
    account -- "$FIXTURES/service-frame-pointers-stripped" 50
    expect_no_stack run_worker
}

@test "the exit status is the command's" {
    run_tool offcputime -f -- sh -c 'sleep 0.01; exit 7'
    expect_status 7
    expect_stack '^sleep'
}

@test "bad filters are refused" {
    refuses 2 '-m is above -M' -m 10 -M 9
    refuses 2 'time for -m' -m 0
    refuses 2 'time for -M' -M soon
    refuses 2 "unknown state 'dozing'.*sleeping, uninterruptible or preempted" --state dozing
    refuses 2 'unknown state' --state 64
    refuses 2 'unknown state' --state ''
}

@test "options that exclude each other are refused" {
    refuses 2 '-u and -k' -u -k
    refuses 2 '-k.*-U' -k -U
    refuses 2 '-U and -K' -U -K
    refuses 2 '-f.*-s' -f -s
    refuses 2 '--summary' --summary -f
    refuses 2 '--wide.*--summary' --wide
    refuses 2 '--summary' --summary -o out.folded
    refuses 2 '--summary' --summary --labels pid
    refuses 2 'only one of -t and a command' -t 1
}

@test "-s FILE is told about --symbols" {
    refuses 2 '--symbols' -s "$FIXTURES/service"
}

@test "a target that is gone is an error" {
    local gone
    gone=$(</proc/sys/kernel/pid_max)
    run_tool offcputime -p "$gone" 1
    expect_error 1 "$gone"
    run_tool offcputime -t "$gone" 1
    expect_error 1 "$gone"
}
