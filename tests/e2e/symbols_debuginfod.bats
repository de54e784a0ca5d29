#!/usr/bin/env bats
# Debug files from a debuginfod server, which here is the test's own, on loopback.

load helpers/common
load helpers/profile
load helpers/apps
load helpers/store

# start_server serve|stall|trickle: its port, and then its requests, are in the file `requests`.
start_server() {
    start perl "$BATS_TEST_DIRNAME/../fixtures/symbols/server.pl" "$1" served >requests
    SERVER_PID=$!
    wait_until test -s requests
    DEBUGINFOD_URLS=http://127.0.0.1:$(head -n 1 requests)
    export DEBUGINFOD_URLS DEBUGINFOD_CACHE_PATH=$PWD/cache no_proxy='*'
    unset DEBUGINFOD_TIMEOUT DEBUGINFOD_MAXTIME
}

# publish KIND [FILE]
publish() {
    install -D "${2:-$APPS/$1.debug}" "served/buildid/$(build_id "$1")/debuginfo"
}

@test "stripped programs are named from the server, which is not asked for what is at hand" {
    stripped pie id-8 no-pie gold
    publish pie
    publish id-8
    start_server serve
    sample -s "$APPS/gold.debug" -- "${RUN_EACH[@]}" pie id-8 no-pie gold
    expect_named pie id-8 gold
    expect_nameless no-pie
    expect_line requests "$(build_id no-pie)"
    expect_no_line requests "$(build_id gold)"
    expect_no_warning
}

@test "what a server sends is checked" {
    stripped pie lld original
    publish pie "$APPS/id-16.debug"
    publish lld "$BATS_TEST_FILENAME"
    publish original "$APPS/stranger.debug"
    start_server serve
    sample -- "${RUN_EACH[@]}" pie lld original
    expect_nameless pie lld original
}

@test "--no-debuginfod asks nothing" {
    stripped pie
    publish pie
    start_server serve
    sample --no-debuginfod -- ./pie
    expect_nameless pie
    expect_no_line requests buildid
}

@test "stackbuildid asks nothing" {
    stripped pie
    publish pie
    start_server serve
    run_tool stackbuildid -f -F 999 -- ./pie
    expect_status 0
    expect_nameless pie
    expect_no_line requests buildid
}

@test "a server that stalls is given up on, once for all files" {
    stripped pie lld
    start_server stall
    # With these retries the library would not give up by itself.
    DEBUGINFOD_TIMEOUT=1 DEBUGINFOD_RETRY_LIMIT=1000 sample -- "${RUN_EACH[@]}" pie lld
    expect_nameless pie lld
    expect_equal 1 "$(grep -c 'warning: gave up on debuginfod: .*DEBUGINFOD_TIMEOUT' log)"
}

@test "a download that never ends meets the time limit, and shows its progress on a terminal" {
    stripped pie
    publish pie
    start_server trickle
    DEBUGINFOD_MAXTIME=1 timeout "$PATIENCE" \
        script --quiet --return --command 'profile -f -F 999 -- ./pie >report' log </dev/null >/dev/null
    expect_nameless pie
    expect_line log 'downloading symbols for pie'
    expect_line log 'warning: gave up on debuginfod: .*DEBUGINFOD_MAXTIME'
}

@test "a server that is down gets a warning" {
    stripped pie
    start_server serve
    kill "$SERVER_PID"
    wait_until has_ended "$SERVER_PID"
    sample -- ./pie
    expect_nameless pie
    expect_line log 'warning: gave up on debuginfod: .*DEBUGINFOD_URLS'
}

@test "a signal ends a download, and the report is still written" {
    stripped pie
    start_server stall
    DEBUGINFOD_TIMEOUT=3600 DEBUGINFOD_MAXTIME=3600 start_sampling -- ./pie
    wait_until grep -q buildid requests
    finish_tool INT
    expect_nameless pie
    expect_line log 'warning: gave up on debuginfod: .*signal'
    expect_cache_in_order pie
}

# expect_cache_in_order KIND: nothing of a download is left, and the next client gets the file.
expect_cache_in_order() {
    expect_equal '' "$(find cache -mindepth 2 -type f)"
    publish "$1"
    rm requests
    start_server serve
    cmp "$(debuginfod-find debuginfo "$(build_id "$1")")" "$APPS/$1.debug"
}

@test "a download that timed out is not remembered as a missing file" {
    echo "$(raw_frame "$APPS/pie.full" inner) 1" >raw
    start_server stall
    DEBUGINFOD_TIMEOUT=1 DEBUGINFOD_RETRY_LIMIT=1000 succeed symbolize raw
    expect_line log 'gave up on debuginfod: .*DEBUGINFOD_TIMEOUT'
    expect_cache_in_order pie
}

@test "a signal that ends a download leaves nothing in the cache" {
    echo "$(raw_frame "$APPS/pie.full" inner) 1" >raw
    publish pie
    start_server trickle
    start symbolize raw >report
    TOOL_PID=$!
    wait_until grep -q buildid requests
    kill -TERM "$TOOL_PID"
    wait_for_tool
    expect_status 143
    expect_cache_in_order pie
}

@test "root leaves no file of its own in another user's cache" {
    echo "$(raw_frame "$APPS/pie.full" inner) 1" >raw
    publish pie
    start_server serve
    install -d -o 65534 -g 65534 home
    chmod o+x .
    HOME=home XDG_CACHE_HOME='' DEBUGINFOD_CACHE_PATH='' succeed symbolize raw
    expect_line report '^inner'
    cmp "home/.cache/debuginfod_client/$(build_id pie)/debuginfo" "$APPS/pie.debug"
    expect_equal '' "$(find home ! -uid 65534)"
}

@test "a cache that cannot be used gets a warning" {
    echo "$(raw_frame "$APPS/pie.full" inner) 1" >raw
    start_server serve
    install -d -o 65534 -m 500 cache
    succeed symbolize raw
    expect_line log 'gave up on debuginfod: cannot use its cache, .*DEBUGINFOD_CACHE_PATH'
}
