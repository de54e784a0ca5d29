#!/usr/bin/env bats
# --timeline in each tool, against the times that the fixture reads from the clock itself.

load helpers/common

# phase NAME: sets FROM and UNTIL, in milliseconds since 1970, and ON_CPU, in nanoseconds.
phase() {
    read -r _ FROM UNTIL ON_CPU < <(grep "^$1 " log)
}

# ticks FUNCTION: prints the start and end, in milliseconds, and the value of each tick of its stacks.
ticks() {
    jq -r --arg name "$1" 'select(any(.frames[]?; .name == $name)) | .timeline[] |
        "\(.time * 1000 | round) \((.time + .duration) * 1000 | round) \(.value)"' spike.json | sort -n
}

# sum_within FUNCTION: of the ticks that touch the phase.
sum_within() {
    ticks "$1" | awk -v from="$FROM" -v until="$UNTIL" '$2 >= from && $1 <= until + 1 { sum += $3 } END { printf "%.0f\n", sum }'
}

sum_of() {
    jq -s --arg name "$1" 'map(select(any(.frames[]?; .name == $name)).value) | add' spike.json
}

expect_ticks_add_up() {
    jq -es 'map(select(.type == "stack")) | length > 0 and
        all(.value == ([.timeline[].value] | add) and .events == ([.timeline[].events] | add))' spike.json
}

# recipe TITLE: prints the commands under that title in wholestack(7).
recipe() {
    sed -n "/^\.Ss $1/,/^\.Ed/ s/^\\$ //p" "$HELPERS/../../../man/wholestack.7"
}

@test "each sample has its time, in JSON and through pprof" {
    run_tool profile -F "$RATE" --timeline -o spike.json -- "$FIXTURES/spike"
    expect_status 0
    expect_ticks_add_up
    phase compact
    expect_between 50 1000000 "$(sum_of compact)"
    expect_equal "$(sum_of compact)" "$(sum_within compact)"
    expect_between 15 1000000 "$(ticks compact | cut -d ' ' -f 1 | uniq | wc -l)"

    ticks compact >before
    stackview -o spike.pb.gz spike.json
    stackview -o spike.json spike.pb.gz
    ticks compact | diff before -
}

# bats test_tags=native
@test "go tool pprof finds a timeline's samples by their label" {
    run_tool profile -F "$RATE" --timeline -o spike.pb.gz -- "$FIXTURES/spike"
    phase compact
    GOENV=off GOTOOLCHAIN=local GOCACHE=$BUILD/go/cache go tool pprof -traces \
        -tagfocus="timestamp_ns=$((FROM + 1))ms:$((UNTIL - 11))ms" spike.pb.gz >traces
    expect_line traces ' compact$'
    expect_no_line traces ' serve$'
}

# bats test_tags=kernel
@test "calls that the kernel recognizes keep their own times" {
    run_tool stackcount --timeline -o spike.json "$FIXTURES/spike:request" -- "$FIXTURES/spike"
    expect_status 0
    expect_ticks_add_up
    expect_equal 80 "$(sum_of request)"
    for name in first second; do
        phase $name
        expect_equal 40 "$(sum_within request)"
    done
    # They are 10 ms apart or more.
    expect_equal '' "$(ticks request | awk '$3 > 2')"
}

# time_waits OPTION...
time_waits() {
    run_tool offcputime --state sleeping --timeline "$@" -o spike.json -- "$FIXTURES/spike"
    expect_status 0
}

expect_waits_in_place() {
    local first
    expect_ticks_add_up
    phase stall
    # Its timer runs from before it has left the CPU.
    expect_between $((199000000 - ON_CPU)) $(((UNTIL - FROM + 1) * 1000000)) "$(sum_within stall)"
    expect_equal "$(sum_of stall)" "$(sum_within stall)"
    expect_equal '' "$(ticks stall | awk '$3 > ($2 - $1) * 1000000')"
    phase first
    first=$(sum_within serve)
    phase second
    expect_between 190000000 $(((UNTIL - FROM + 1) * 1000000)) "$(sum_within serve)"
    expect_equal "$(sum_of serve)" $((first + $(sum_within serve)))
}

# bats test_tags=kernel
@test "a wait is spread over the time that it lasted, also where reports cut it" {
    time_waits
    expect_waits_in_place
    time_waits --interval 150ms
    expect_waits_in_place
}

time_without_kprobes() {
    mount -t tmpfs tmpfs /sys/bus/event_source/devices
    run_tool offcputime -v --state sleeping --timeline -o spike.json -- "$FIXTURES/spike"
    expect_status 0
}

# bats test_tags=kernel,guest
@test "a wait has its time also where stacks are taken at switch-out" {
    in_mount_namespace time_without_kprobes
    expect_waits_in_place
    expect_line log 'stacks are taken (at switch-out|on resuming, by tracepoint)$'
}

@test "there are no times without --timeline, and a format with no room for them says so" {
    run_tool profile -F "$RATE" --format json -- "$FIXTURES/chain"
    expect_line report '"frames"'
    expect_no_line report timeline
    for tool in profile stackbuildid offcputime 'stackcount c:malloc'; do
        # shellcheck disable=SC2086
        run_tool $tool --timeline -f -- true
        expect_error 2 'folded format has no room for --timeline'
    done
}

# bats test_tags=native
@test "the manual's recipe finds what runs during a spike of 200 ms" {
    # At a real-time priority, so that the machine's other work does not make bursts of its own.
    run_tool bash -ec "$(recipe 'A spike' | sed "s|-p 185 \(.*\) 10$|\1 -- chrt --fifo 1 $FIXTURES/spike|")"
    expect_status 0
    expect_line report '^The sharpest burst is --from [0-9.]+s --to [0-9.]+s, in compact$'

    # shellcheck disable=SC2046
    stackview -f $(grep -o -- '--from [^,]*' report) cpu.json >during
    expect_between 80 100 "$(awk '/;compact/ { part += $NF } { all += $NF } END { print int(100 * part / all) }' during)"
}

# bats test_tags=native
@test "the manual's recipe finds the function that got a fifth slower" {
    install -D "$FIXTURES/two_builds" old/app
    install -D "$FIXTURES/two_builds-slower" new/app
    run_tool bash -eo pipefail -c "$(recipe 'A regression' | sed -E 's,-p 185 (.* (old|new)\.json) 5$,\1 -- \2/app,')"
    expect_status 0
    grep -A 1 -m 1 'CHANGE' report >first
    expect_line first '^ +\+[0-9.]+~? .* parse( |$)'
}
