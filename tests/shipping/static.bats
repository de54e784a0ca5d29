#!/usr/bin/env bats
# What `make static` builds.

load ../e2e/helpers/common
load ../e2e/helpers/store
load every_tool

STATIC=$BUILD/static/bin

# every_tool_works_beside_only_busybox SERIES
every_tool_works_beside_only_busybox() {
    build_work .
    "$BATS_TEST_DIRNAME/bare-guest" "$1" "$STATIC"/* work >log <<END
find / -xdev -type f | sort | xargs echo files:
$(every_tool_script)
run offcputime -f -- /bin/busybox sleep 1
run trace 'sys_openat "%s", filename' -- /bin/busybox wc /init
END
    expect_line log "^files: /bin/busybox $(basename -a "$STATIC"/* | sed 's|^|/bin/|' | xargs) /bin/work /init /output /script$"
    expect_every_tool log
    expect_line log '^offcputime: busybox;.*\[busybox\+0x[0-9a-f]+\];.*;do_nanosleep'
    expect_line log '^trace: .* busybox +.*sys_openat +/init$'
}

@test "the static tools work on Linux 6.1 beside only busybox" {
    every_tool_works_beside_only_busybox 6.1
}

@test "the static tools work on Linux 6.12 beside only busybox" {
    every_tool_works_beside_only_busybox 6.12
}

@test "a static tool names no loader or library, and is loaded at a random address" {
    for tool in "$STATIC"/*; do
        readelf --program-headers --dynamic "$tool" >headers
        expect_no_line headers 'INTERP|NEEDED'
        expect_line headers 'file type is DYN'
    done
}

@test "a static symupload says that HTTP is left out" {
    built c
    start_scripted_server 404
    run_tool "$STATIC/symupload" --to "$URL" build
    expect_error 1 'HTTP is left out of this static build; give --to a directory'
}

@test "a static tool says that it cannot push" {
    start_scripted_server 200
    run_tool "$STATIC/profile" --push "$URL" -- true
    expect_error 1 'this static build cannot push'
}

@test "a static tool says that debuginfod is left out only if it would have asked, and still reports" {
    built c
    start_scripted_server 404
    echo "$(raw_frame build/c main) 1" >recording

    DEBUGINFOD_URLS=$URL succeed "$STATIC/symbolize" recording
    expect_line log 'debuginfod: HTTP is left out of this static build'
    cmp recording report

    DEBUGINFOD_URLS=$URL succeed "$STATIC/symbolize" -s build recording
    expect_no_line log 'left out'
    expect_line report '^main 1$'
}

@test "a static trace finds an IFUNC in a running process, and otherwise says to name one" {
    mkdir lib
    cp "$(ldd /bin/sh | awk '/libc\.so/ { print $3 }')" lib
    run_tool "$STATIC/trace" ./lib/libc.so.6:strlen -- true
    expect_status 1
    expect_line log 'static build cannot load a library.*give a running process with -p'

    start LD_LIBRARY_PATH=lib bash -c 'touch started; while :; do cd .; done'
    wait_until test -e started
    succeed "$STATIC/trace" -M 1 -p $! ./lib/libc.so.6:strlen
    expect_line report ' bash +strlen'
}
