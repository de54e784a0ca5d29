#!/usr/bin/env bats
# What trace refuses, and what it says then.
# shellcheck disable=SC2016 # $latency and the like are the probe language's

load helpers/common
load helpers/trace


@test "a misspelt name gets a caret under it and a near name" {
    use calls
    expect_refusal 'p:./calls:serve "%s", r->verv' 'did you mean verb\?'
    expect_equal verv "$(perl -0ne '/^(.*)\n( +)\^/m and print substr $1, length $2' log)"
    expect_refusal p:./calls:serv 'did you mean serve\?'
    expect_refusal u:./calls:sael 'did you mean sale\?'
    expect_refusal 'r:./calls:serve "%d", $latenci' 'did you mean \$latency\?'
    expect_refusal vfs_raed 'did you mean vfs_read\?'
    expect_refusal sys_opnat 'did you mean sys_openat\?'
    expect_refusal t:sched:sched_swich 'did you mean sched:sched_switch\?'
    expect_refusal 't:sched:sched_switch "%d", args->next_pif' 'did you mean (args->)?next_pid\?'
}

@test "a probe that does not parse or type-check starts nothing" {
    use calls
    expect_refusal 'p:./calls:tick (arg1 == ' ''
    expect_refusal 'p:./calls:tick "%d %d", arg1' 'value'
    expect_refusal 'p:./calls:tick "%d", arg1->id' 'pointer'
    expect_refusal 'p:./calls:tick "%d", retval' 'return'
    expect_refusal 't:sched:sched_switch "%d", arg1' 'args->'
}

@test "one bad probe stops the good ones" {
    use calls
    run_tool trace p:./calls:tick p:./calls:no_such_thing -- touch started
    expect_status 1
    expect_empty report
    [[ ! -e started ]]
}

@test "a return probe on Go's assembly, which may not keep its goroutine in a register, is refused" {
    use greeter-stripped
    expect_refusal r:./greeter-stripped:runtime.memmove 'Go.*stack'
}

# bats test_tags=x86
@test "an offset inside an instruction, or past the function, is refused" {
    use a.out
    expect_refusal p:./a.out:main+2 'instruction'
    expect_refusal p:./a.out:main+0x100 'main'
}

@test "a missing library or program is named" {
    expect_refusal p:nosuchlibrary:f nosuchlibrary
    expect_refusal p:./missing:f missing
}

@test "the limits on length, nesting and the number of probes are stated" {
    use calls
    run_tool trace "p:./calls:tick \"$(printf %5000s '')\"" -- true
    expect_line log '^trace: .*4096'
    expect_refusal "p:./calls:tick $(printf '(%.0s' {1..40})1$(printf ')%.0s' {1..40})" 32
    run_tool trace p:./calls:tick{1..65} -- true
    expect_error 2 'more than 64 probes'
    BCC_PROBE_LIMIT=1 run_tool trace p:./calls:{tick,leaf} -- true
    expect_error 1 '2 places.*limit is 1'
}

@test "a command line that is wrong on its face has status 2" {
    local arguments
    for arguments in '-M 0' '-Z 0' '-b x' '--format folded' '-o out.folded' '-A --format json' '-p 1 -L 1' \
        '--list x' '--uid -1'; do
        # shellcheck disable=SC2086
        run_tool trace $arguments p:./calls:tick
        expect_error 2
    done
    run_tool trace
    expect_error 2 'no probe'
}

@test "without privileges it says to use sudo" {
    use calls
    run_tool setpriv --bounding-set -all --inh-caps -all trace p:./calls:tick -- true
    expect_error 1 sudo
}
