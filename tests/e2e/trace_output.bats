#!/usr/bin/env bats
# trace's columns, filters, JSON and accounts.

load helpers/common
load helpers/trace


TICK='p:./calls:tick "%d", arg1'

@test "the columns are bcc's" {
    use calls
    start_gated app ./calls gate ticks 1
    local app=$!
    start_tool trace -p $app "$TICK"
    open_gate app
    finish_tool
    diff report <(printf '%-7s %-7s %-15s %-16s %s\n' PID TID COMM FUNC - $app $app calls tick 0)

    run_tool trace -I linux/fs.h p:./calls:tick -- true
    diff report <(printf '%-7s %-7s %-15s %-16s \n' PID TID COMM FUNC)
}

@test "-t, -u, -T and -C add their columns" {
    use calls
    local cpu before=$EPOCHSECONDS
    cpu=$(allowed_cpus | tail -n 1)
    run_tool trace -t -T -C "$TICK" -- taskset -c "$cpu" ./calls ticks 1
    expect_line report '^TIME     CPU PID  '
    expect_line report "^[0-9.]{8} $(printf %-3d "$cpu") [0-9]+ "

    run_tool trace -t -u "$TICK" -- ./calls ticks 1
    expect_line report '^TIME {14}PID  '
    expect_between "$before" "$EPOCHSECONDS" "$(sed -En 's/^([0-9]+)\.[0-9]{6} .*/\1/p' report)"

    TZ=UTC-5 run_tool trace -T "$TICK" -- ./calls ticks 1
    expect_line <(for ((t = before; t <= EPOCHSECONDS; t++)); do TZ=UTC-5 date -d @$t +%T; done) \
        "^$(awk 'NR == 2 { print $1 }' report)\$"
}

@test "-n and -f filter, and -M counts what is left" {
    use calls
    run_tool trace -v -n igh -f 7 -M 3 "$TICK" -- ./calls threads 100
    expect_events 'tick 7' 'tick 17' 'tick 27'
    expect_no_line report left
    expect_balanced_counters
}

@test "-M and --duration end a run whose target lives on" {
    use calls
    start_gated app ./calls gate ticks 5 stay
    local app=$!
    run_tool trace -p $app --duration 1 "$TICK"
    expect_status 0
    start_tool trace -p $app -M 2 "$TICK"
    open_gate app
    finish_tool
    expect_events 'tick 0' 'tick 1'
}

@test "-A counts equal events, largest count first" {
    use calls
    run_tool trace -A -M 9 'p:./calls:tick "%d", arg1 % 3 != 0' -- ./calls ticks 100
    expect_events 'tick 1' 'tick 0'
    expect_equal '6 3' "$(sed -n 's/^-->COUNT //p' report | xargs)"
}

@test "--uid 0 is root, and not everyone" {
    use calls
    run_tool trace --uid 0 "$TICK" -- sh -c './calls ticks 1; setpriv --ruid 123 ./calls ticks 2'
    expect_events 'tick 0'
    run_tool trace --uid 123 "$TICK" -- sh -c './calls ticks 1; setpriv --ruid 123 ./calls ticks 2'
    expect_events 'tick 0' 'tick 1'
}

@test "-Z cuts strings" {
    use calls
    run_tool trace -Z 2 'u:./calls:sale "%s|%5s|", arg2, arg2 + 1' -- ./calls sales
    expect_events 'sale te|   ea|'
}

@test "--labels and --where work on events" {
    use calls
    run_tool trace --labels comm --where thread_name=left "$TICK" -- ./calls threads 1
    expect_events 'tick comm=calls 0'
}

@test "JSON has one event a line, with its values and frames" {
    use calls
    run_tool trace --format json -U \
        'u:./calls:sale "%5d %hhx %lu %-9s %c %p %U %d", arg1, arg1, arg3, arg2, *(char *)arg2, 255, ctx->'"$PC_REGISTER, 1 / 0" \
        -- ./calls sales
    expect_equal 1 "$(wc -l <report)"
    expect_equal "[-3,253,$((1 << 40)),\"tea\",\"t\",\"0xff\",null]" "$(jq -c '.values | del(.[6])' report)"
    jq -e '.values[6] | test("^sell\\+0x[0-9a-f]+ \\[calls\\]$")' report
    jq -e '.comm == "calls" and .func == "sale" and .pid == .tid and (.message | startswith("   -3 fd "))' report
    expect_equal 'sell sales main' "$(jq -r '.frames[:3][].name' report | xargs)"
}

@test "JSON's strings are the program's own, in JSON's escapes" {
    use strings
    run_tool trace -o events.json 'p:./strings:show "%s", arg1' -- ./strings awkward
    expect_empty report
    expect_equal '["\u001b[31m\"red\"\n\\xff café","",null,null,"edge"]' "$(jq -sc 'map(.values[0])' events.json)"
    expect_no_line events.json '[[:cntrl:]]'
}

@test "an event reaches a pipe while its process waits, and a signal ends the run well" {
    use calls
    mkfifo pipe
    start_gated app ./calls gate ticks 1 stay
    start trace -p $! "$TICK" 1<>pipe 2>log
    local line tool=$!
    {
        read -rt "$PATIENCE" line
        open_gate app
        read -rt "$PATIENCE" line
    } <pipe
    [[ $line == *' tick '*' 0' ]]
    TOOL_PID=$tool finish_tool INT
    expect_line log '^trace: 1 event, 0 lost$'
}

@test "a closed pipe ends the run quietly" {
    use calls
    start_gated app ./calls gate
    run_into_closed_pipe trace -q -p $! "$TICK"
    expect_quiet_end
}

@test "trace exits with its command's status" {
    use calls
    run_tool trace "$TICK" -- sh -c './calls ticks 1; exit 7'
    expect_status 7
    expect_event 'tick 0'
}

@test "100,000 calls on two threads give as many events, in time order, or the number lost" {
    use calls
    run_tool trace -v -t -u "$TICK" -- ./calls threads 50000
    expect_equal 100000 "$(counter seen)"
    expect_equal 100000 $(($(wc -l <report) - 1 + $(counter 'lost, [^:]+')))
    tail -n +2 report | sort --check --stable -k1,1
    awk 'NR > 1 { if ($3 in last && $NF <= last[$3]) exit 1; last[$3] = $NF }' report
}

@test "when the buffer overflows, the closing line has the exact number lost" {
    use calls
    start_gated app ./calls gate ticks 100000
    local app=$!
    start_tool trace -b 8 -p $app "$TICK"
    kill -STOP "$TOOL_PID"
    open_gate app
    wait_for $app
    finish_tool CONT
    local printed=$(($(wc -l <report) - 1))
    expect_between 1 99999 $printed
    expect_line log "^trace: $printed events, $((100000 - printed)) lost .*buffer full.*: raise -b"
}

@test "--list shows functions, USDT probes, system calls and tracepoints with their arguments" {
    use calls
    run_tool trace --list './calls:se*'
    expect_line report '^p:./calls:serve\((const )?struct request \*r\)$'
    expect_line report '^p:./calls:sell\('
    run_tool trace --list 'u:./calls:*'
    expect_line report '^u:./calls:shop:sale\(.* arg1, .* arg2, .* arg3\)$'
    run_tool trace --list 'sys_opena?'
    expect_line report '^p::sys_openat\(int dfd, (const )?char \*filename, int flags, '
    run_tool trace --list 't:sched:sched_process_e*'
    expect_line report '^t:sched:sched_process_exec\(.*filename'
}

@test "-o takes the format from the same endings as in the other tools" {
    use calls
    run_tool trace -o events.jsonl ./calls:leaf -- ./calls chain
    expect_equal leaf "$(jq -r .func events.jsonl)"
    run_tool trace -o events.pprof ./calls:leaf -- ./calls chain
    expect_error 2 'text or json'
}
