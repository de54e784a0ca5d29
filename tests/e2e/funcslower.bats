#!/usr/bin/env bats
# The fixture's slow request works for 200 ms of CPU time, sleeps for 300 ms, and returns 302.

load helpers/common
load helpers/trace

# inside KIND REGEX: the milliseconds of the slowest call's parts of that kind whose paths match.
inside() {
    jq -s --arg kind "$1" --arg path "$2" \
        'max_by(.ns) | [.inside[] | select(.kind == $kind and (.path | test($path))).ns] | (add // 0) / 1e6 | floor' report
}

# bats test_tags=kernel
@test "a slow call has bcc's row, with its arguments, result, labels and stack" {
    use timed
    run_tool funcslower -m 290 -a 2 -U --labels comm ./timed:request sys_clock_nanosleep -- ./timed requests
    expect_line report '^Tracing function calls slower than 290 ms\.\.\. Ctrl\+C to quit\.$'
    expect_line report '^COMM           PID    LAT\(ms\)             RVAL FUNC ARGS$'
    expect_line report '^timed +[0-9]+ +[0-9]{3,}\.[0-9]{2} +12e request 0xc8 0x12c comm=timed$'
    expect_line report ' 0 sys_clock_nanosleep 0x0 0x0 comm=timed$'
    expect_line report '^    main\+0x'
    expect_line log ' 2 calls, 100.0% whole stacks'
}

# bats test_tags=kernel
@test "the parts of a call add up to its length, and name its work and its sleep" {
    use timed
    run_tool funcslower -m 290 --inside --format json ./timed:request -- ./timed requests
    expect_equal true "$(jq '.ns == ([.inside[].ns] | add)' report)"
    # An emulated CPU may stall between the start of the timer and that of the sleep.
    (($(inside blocked 'nap < request$') >= (${TIME_SCALE:-0} ? 250 : 299) && $(inside on-CPU 'spin < request$') > 0))
    expect_equal 0 "$(inside blocked spin)"
}

# bats test_tags=native
@test "the lines under a call give its time on the CPU" {
    use timed
    noting_stolen run_tool funcslower -m 290 --inside ./timed:request -- ./timed requests
    expect_line report '^ +[0-9.]+% +[0-9]{3,}\.[0-9]{2} ms blocked   .*nanosleep < nap < request$'
    expect_between 150 $((300 + STOLEN / 1000)) "$(awk '$4 == "on-CPU" && /spin < request$/ { sum += $2 } END { print int(sum) }' report)"
}

@test "a flame graph has the slow calls alone, and a slow call within another counts once" {
    use timed
    run_tool funcslower -m 290 --inside -f ./timed:{request,nap} -- sh -c './timed requests; ./timed shapes >/dev/null'
    expect_no_line report 'descend|leave'
    expect_line report ';main;request;spin [0-9]+$'
    expect_between 299000 599000 "$(awk '/;request;nap/ { sum += $NF } END { print sum }' report)"
    expect_line log ' us filtered out'

    run_tool funcslower -m 290 -f ./timed:request -- ./timed requests
    expect_line report '^timed;_start;.*;main;request 1$'
}

@test "a Go call has its own arguments, and none of another goroutine's time" {
    use migrant
    run_tool funcslower -a 1 --inside ./migrant:main.serve -o calls.json -- ./migrant
    expect_equal '0 1 2 3 4 5 6 7' "$(jq 'select(.retval == .args[0] + 100) | .args[0]' calls.json | sort | xargs)"
    expect_equal 8 "$(jq '.inside[] | select(.kind == "unseen" and .ns > 25e6) | 1' calls.json | wc -l)"
}

@test "a bad threshold is refused" {
    run_tool funcslower -m fast sys_read -- true
    expect_error 2 "'fast' is no threshold"
}
