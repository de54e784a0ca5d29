#!/usr/bin/env bats
# --duration and --interval, with units.

load helpers/common

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    start sleep 600
    TARGET=$!
    wait_until grep -q nanosleep "/proc/$TARGET/wchan"
}

@test "every tool takes --duration, and its ready line states it" {
    local tool
    for tool in profile stackbuildid offcputime 'stackcount sys_chroot' 'trace sys_chroot'; do
        # shellcheck disable=SC2086
        run_tool $tool -p "$TARGET" --duration 20ms
        expect_status 0
        expect_line log "ready: tracing PID \[$TARGET\] for 0\.02 s$"
    done
}

@test "a time is seconds, or has a unit" {
    local -A seconds=([90]=90 [1.5m]=90 [2h]=7200 [20500ms]=20.5 [2147483647s]=2147483647)
    local time
    for time in "${!seconds[@]}"; do
        run_tool profile "$time" -- true
        expect_line log "ready: .* for ${seconds[$time]} s$"
        expect_line report " for ${seconds[$time]} secs\.$"
    done
}

@test "a duration that is also a live pid gets a warning, unless it has a unit" {
    start tail -f /dev/null
    local other=$!
    wait_until grep -qx tail /proc/$other/comm
    start_tool profile -p "$TARGET" $other
    finish_tool INT
    expect_line log "warning: $other is taken as the duration, but is also the pid of tail; .*commas"
    start_tool profile -p "$TARGET" ${other}s
    finish_tool INT
    expect_no_line log warning
}

has_times() {
    (($(grep -Ec '^[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{3}$' report) >= $1))
}

@test "reports at an interval under a second carry their time" {
    local tool before after
    for tool in profile offcputime 'offcputime --summary' 'stackcount -T sys_chroot'; do
        # shellcheck disable=SC2086
        start_tool $tool -p "$TARGET" --interval 20ms
        wait_until has_times 3
        finish_tool INT
    done

    before=$(date +%s.%N)
    run_tool offcputime -p "$TARGET" --interval 100ms --duration 300ms --format json
    after=$(date +%s.%N)
    jq -se "map(select(.end)) | length > 1 and .[0].start > $before and .[-1].end < $after and
        .[0].end == .[1].start and .[-1].end - .[0].start > 0.299" report
}

@test "folded stacks, and bcc's stackcount -i, have no room for a time" {
    run_tool offcputime -f -p "$TARGET" --interval 20ms 60ms
    expect_line report '^sleep;'
    expect_no_line report '^[0-9]{2}:'
    run_tool stackcount -p "$TARGET" -i 20ms -D 60ms sys_chroot
    expect_status 0
    expect_no_line report '^[0-9]{2}:'
}
