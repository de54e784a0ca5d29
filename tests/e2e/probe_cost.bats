#!/usr/bin/env bats
# Probes go where they are cheapest, and the tools say what they cost.

load helpers/common
load helpers/trace

# Prints "FUNCTION BYTES" for each probe that `log` lists as moved.
moves() {
    sed -En 's/^uprobe (on the return of )?(\w+) in .*, moved by ([0-9]+) bytes$/\2 \3/p' log | sort -u | xargs
}

# bats test_tags=kernel,x86
@test "a probe that has moved to an emulated instruction has the entry's arguments and stack" {
    use prologues
    run_tool trace -v -U ./prologues:{guarded,tests,lowers}' "%d %d %d", arg1, arg2, *(long *)(ctx->sp + 8)' -- ./prologues
    expect_equal 'guarded 4 lowers 4 tests 3' "$(moves)"
    expect_events {guarded,tests,lowers}' 3 4 5'
    event_stacks >stacks
    for function in guarded tests lowers; do
        expect_line stacks "^$function: $function main .* _start\$"
        expect_line report "^ +$function\\+0x0 "
    done
}

# bats test_tags=x86
@test "a moved probe finds its caller by frame pointers too" {
    use prologues
    run_tool trace --unwind fp -U ./prologues:{guarded,tests,lowers} -- ./prologues
    expect_equal 3 "$(event_stacks | grep -Ec '^(\w+): \1 main( [^m]|$)')"
}

# bats test_tags=x86
@test "a return probe moves only while the return address is on top of the stack" {
    use prologues
    run_tool trace -v r:./prologues:{guarded,tests,lowers}' "%d %d", arg1, retval' -- ./prologues
    expect_equal 'guarded 4 tests 3' "$(moves)"
    expect_events {guarded,tests,lowers}' 3 7'
}

# bats test_tags=x86
@test "a probe stays where a move would change its count" {
    use prologues
    run_tool trace -v ./prologues:{loops,switches,shared,outer} -- ./prologues
    expect_equal '' "$(moves)"
    expect_events loops switches shared outer
}

# bats test_tags=x86
@test "a probe moves past a write only if it does not read what is written" {
    use prologues
    run_tool trace -v './prologues:overwrites "%d", arg2' './prologues:stores "%d", *(long *)arg3' -- ./prologues
    expect_equal '' "$(moves)"
    expect_events 'overwrites 4' 'stores 5'

    run_tool stackcount --debug -f ./prologues:overwrites -- ./prologues
    expect_equal 'overwrites 5' "$(moves)"
    expect_line report '_start;.*;main;overwrites 1$'
}

# bats test_tags=x86,native
@test "the cost of hits that a predicate rejects is given, within a factor of two of the target's own measure" {
    use hot
    run_tool trace './hot:stepped (arg1 == -1)' -- sh -c 'echo | nice -n -20 ./hot stepped 300000 >measured'
    expect_line log "^trace: 0 events.*; probes took about [0-9.]+% of the target's time \\([0-9.]+ s\\)\$"
    expect_equal 1 "$(grep -c "warning: the probes take about [0-9]*% of the target's time" log)"
    local estimate
    estimate=$(sed -En 's/.*\(([0-9.]+) s\)$/\1/p' log)
    expect_between 50 200 "$(awk -v estimate="$estimate" '{ printf "%d", 100 * estimate * 1e9 / ($1 * 300000) }' measured)"
}

# bats test_tags=kernel,x86
@test "--max-overhead detaches the probes, reports, and lets the command finish" {
    use hot
    run_tool stackcount -f --max-overhead 2 ./hot:guarded -- sh -c 'echo | ./hot guarded 10000000 >measured'
    expect_status 0
    expect_line log 'warning: .* over --max-overhead, so the run ends here$'
    expect_line report ';main;guarded [0-9]{1,7}$'
    expect_line measured '^[0-9]'
}

# bats test_tags=x86
@test "a few hits are not worth a word, and do not reach --max-overhead" {
    use hot
    run_tool stackcount --max-overhead 5% ./hot:guarded -- sh -c 'echo | ./hot guarded 20'
    expect_line log '^stackcount: 20 events'
    expect_no_line log 'probes t'
}

@test "--max-overhead takes a percentage" {
    for value in 0 100 -1 nan ten 5s ''; do
        run_tool stackcount --max-overhead "$value" ./hot:guarded -- true
        expect_error 2 'invalid percentage for --max-overhead' 'above 0 and below 100'
    done
}
