#!/usr/bin/env bats
# JavaScript's frames, from a Node.js that was started with no flags for our sake. $NODE picks another release.
# bats file_tags=native,x86

load helpers/common
load helpers/profile

NODE=${NODE:-/usr/bin/node}
SHOP_JS=$BATS_TEST_DIRNAME/../fixtures/languages/shop.js

# shop.js's calls from serve() on. Any part may be the end.
ITEMS='priceBook(;tax)?|priceLamp(;wrap)?|priceRope(;coil){0,5}|priceVase(;größer)?'
SERVE="repeat;serve(;checkout(;total(;($ITEMS))?)?)?\$"

UNREAD='\[(anon|javascript)[^;]*'

# start_shop SCENE [OPTION...]: its pid is in $SHOP. SCENE may be several words.
start_shop() {
    # shellcheck disable=SC2086
    start "$NODE" "${@:2}" "$SHOP_JS" $1 >target.out
    SHOP=$!
    wait_until grep -qx ready target.out
}

# Leaves in the report only the marks of truncation, and the names of the functions in the fixture's files.
# The file `whole-report` keeps the rest.
keep_own_frames() {
    cp report whole-report
    perl -pi -e 's/ (\d+)\n//; my $count = $1;
                 $_ = join(";", "root", map { /^(.*) \[(shop|books|castor\d|pollux\d)\.js\]$/ ? $1 : /^\[(truncated|anon|javascript)/ ? $_ : () }
                                        split /;/) . " $count\n"' report
}

# expect_served [PERCENT]: ends the gathering. So many of the samples may have a frame with no name.
expect_served() {
    wait_until has_samples $((2 * ENOUGH)) 'price\w+ \[shop.js\]' "!$UNREAD" "!$TRUNCATED"
    gather_for_percent
    finish_tool INT
    expect_whole_stacks
    keep_own_frames
    expect_stack "$SERVE" 'price\w+'
    expect_share 0 "${1:-1}" "$UNREAD"
    expect_no_stack 'serve|checkout|total|price\w+|tax|wrap|coil|größer' "!$TRUNCATED" "!$UNREAD" "!$SERVE"
}

# serve_with OPTION...
serve_with() {
    start_shop shop "$@"
    start_gathering -U -p "$SHOP"
    expect_served
    kill "$SHOP"
}

# copy_node COMMAND...: $NODE becomes a copy, with its libnode if it has one. COMMAND has been run on each.
copy_node() {
    local prefix
    prefix=$(dirname "$(realpath "$NODE")")/..
    mkdir bin lib
    cp "$NODE" bin
    ln -s "$prefix"/lib/*.so* lib
    ldd "$NODE" | awk '/libnode/ { print $3 }' | xargs -r cp --remove-destination -t lib
    find bin lib -type f -exec "$@" {} +
    printf '#!/bin/sh\nLD_LIBRARY_PATH=lib exec bin/node "$@"\n' | install /dev/stdin copied
    NODE=./copied
}

# Maglev is a compiler between the baseline one and TurboFan, in some releases.
setup() {
    cd "$BATS_TEST_TMPDIR" || return
    NO_MAGLEV=()
    if "$NODE" --v8-options | grep -q 'default: --maglev$'; then NO_MAGLEV=(--no-maglev); fi
}

@test "a warm Node.js has whole stacks, with each inlined function and short-lived closure" {
    start_shop shop
    start_gathering -U -p "$SHOP"
    gather 'priceVase \[shop.js\];...;größer \[shop.js\]'
    expect_served
    expect_stack 'priceVase;größer'
    [[ $(stacks '\[anon[^;]*') ]] || expect_no_line log 'perf map'
}

@test "so has one that only interprets, or stops at any of its compilers" {
    serve_with --no-opt --no-sparkplug "${NO_MAGLEV[@]}"
    serve_with --no-opt --always-sparkplug "${NO_MAGLEV[@]}"
    if ((${#NO_MAGLEV[@]})); then serve_with --no-turbofan; fi
}

@test "one whose collector moves everything all the time may lose a name, but has no wrong one" {
    start_shop shop --stress-compaction --gc-interval=20000
    start_gathering -U -p "$SHOP"
    expect_served 90
}

@test "so has a stripped one, where built-in functions have their JavaScript names" {
    copy_node strip
    start_shop shop
    start_gathering -U -p "$SHOP"
    gather 'priceVase \[shop.js\];sort'
    expect_served
}

@test "a worker has its own functions" {
    start_shop worker
    start_gathering -U -p "$SHOP"
    expect_served
    cp whole-report report
    expect_every 'serve \[shop.js\]' "$THREAD|$TRUNCATED"
}

@test "an add-on without frame pointers lies between its caller and its callback" {
    start_shop "addon $FIXTURES/scale.node"
    start_gathering -U -p "$SHOP"
    gather settle
    gather 'tare \[shop.js\]'
    gather_for_percent
    finish_tool INT
    expect_whole_stacks
    expect_every settle 'node::Start[^;]*;...;repeat \[shop.js\];ship \[shop.js\];...;weigh;settle$'
    expect_every 'tare \[shop.js\]' "repeat \\[shop.js\\];ship \\[shop.js\\];...;weigh;napi_call_function;...;tare \\[shop.js\\]|$TRUNCATED"
}

@test "functions and code that are freed never give the twin's name" {
    start_shop twins --expose-gc --no-compilation-cache
    start_sampling -U --interval 100ms -p "$SHOP"
    wait_until has_used "$SHOP" $(($(ticks_of "$SHOP") + 120))
    # A tool that lags finds many of them freed already.
    wait_until has_samples "$ENOUGH" 'reload \[shop.js\];viaCastor \[shop.js\];castor \[[^;]+'
    wait_until has_samples "$ENOUGH" 'reload \[shop.js\];viaPollux \[shop.js\];pollux \[[^;]+'
    finish_tool INT
    keep_own_frames
    expect_stack 'reload;viaCastor;castor'
    expect_stack 'reload;viaPollux;pollux'
    expect_no_stack 'castor|pollux' "!$TRUNCATED" "!$UNREAD" '!reload;(viaCastor;castor|viaPollux;pollux)$'
}

@test "code that is deoptimized while it is on the stack keeps its inlined functions" {
    start_shop books
    start_gathering -U -p "$SHOP"
    gather 'tare \[shop.js\]'
    gather_for_percent
    finish_tool INT
    keep_own_frames
    expect_every tare "deoptimize;close;review;audit;\\(anonymous\\);repeat;tare\$|$TRUNCATED"
}

# waits_like_error_stack CALLS [OPTION...]: after so many calls that do not wait.
waits_like_error_stack() {
    start_shop "wait $1" --no-sparkplug "${@:2}"
    run_tool offcputime -f -U --lines -p "$SHOP" 0.2
    expect_status 0
    kill "$SHOP"
    perl -ne 'print "$1\n" if m{^\s+at .*?([^/( ]+:\d+):\d+\)?$}' target.out | tac >expected
    grep -q shop.js expected
    stacks 'order \[shop.js:\d+\];reserve \[shop.js:\d+\];waitFor \[shop.js:\d+\]' | grep -oP '(?<= \[)[^];]+(?<!\.[chS]):\d+(?=\])' | diff expected -
}

@test "a thread that never wakes has the lines that Error().stack gives it, interpreted or inlined" {
    waits_like_error_stack 0
    waits_like_error_stack 100000 --no-concurrent-recompilation "${NO_MAGLEV[@]}"
    if ((${#NO_MAGLEV[@]})); then waits_like_error_stack 100000 --no-concurrent-recompilation --no-turbofan; fi
}

# listen_with TOOL ARG...: traces the writes of the target that was started last, up to its last word.
listen_with() {
    start_tool "$@" -U -p $! t:syscalls:sys_enter_write
    open_gate target
    wait_until grep -q 'bundled \[books' report
    finish_tool INT
}

@test "stackcount keeps apart interpreted stacks that share their addresses" {
    start_gated target "$NODE" --no-opt --no-sparkplug "${NO_MAGLEV[@]}" "$SHOP_JS" talk 2>said
    listen_with stackcount -f -i 100ms
    keep_own_frames
    expect_equal '30 50' "$(samples 'first;say') $(samples 'second;say')"
}

@test "trace shows who made a system call, by the name that V8 gives each kind of function" {
    local name
    start_gated target "$NODE" "$SHOP_JS" talk 2>said
    listen_with trace
    for name in '<instance_members_initializer> \[shop' '<static_initializer> \[shop' 'get total \[shop' 'unnamed.inferred \[shop' 'bundled \[books'; do
        grep -A1 'say \[shop.js\]' report | grep -q "^ *$name.js\]" || fail "say() was not called by $name"
    done
}

@test "one that starts and exits during the run, in a container, keeps its names in a raw recording" {
    sample -U --raw -o raw -- unshare --pid --fork --mount-proc "$NODE" "$SHOP_JS" brief
    cp raw report
    keep_own_frames
    expect_stack "brief;$SERVE" 'price\w+'
    expect_share 0 5 "$UNREAD"
}

@test "--no-runtime leaves its generated code as it is" {
    start_shop shop
    sample -U --no-runtime -p "$SHOP" 0.5
    expect_stack '\[anon\+\w+\]'
    expect_no_stack '[^;]* \[shop.js\]'
}

@test "a perf map's name takes the place of a compiled function's, and inlined ones stay" {
    # shellcheck disable=SC2016
    sample -U -- unshare --pid --fork --mount-proc sh -c 'mount -t tmpfs tmp /mnt && cp "$2" /mnt && cd /mnt &&
        mount --bind /mnt /tmp && exec "$1" --perf-basic-prof shop.js brief' - "$NODE" "$SHOP_JS"
    expect_stack '\w+:\W+(repeat|serve|checkout|total) [^;]*shop.js:\d+[^;]*;...;price\w+ \[shop.js\]'
}

@test "an unknown build gets native stacks and one warning" {
    copy_node sed -i s/v8dbg_TaggedSize/v8dbg_OtherThing/g
    start_shop shop
    sample -U -p "$SHOP" 0.5
    expect_equal 1 "$(grep -c 'unknown build of V8' log)"
    expect_stack 'node::Start[^;]*;...;\[anon\+\w+\]'
    expect_no_stack '[^;]* \[shop.js\]'
}
