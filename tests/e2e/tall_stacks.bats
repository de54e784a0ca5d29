#!/usr/bin/env bats
# Stacks that do not fit in one record: deep recursion, and large frames.

load helpers/common
load helpers/trace

# count_leaf DEPTH [OPTION...]
count_leaf() {
    cp "$FIXTURES/tall" .
    run_tool stackcount -f -v -U "${@:2}" ./tall:leaf -- ./tall "$1"
    expect_status 0
}

# expect_descents PREFIX COUNT: the report's stack through `descend` starts so, and has that many of them.
expect_descents() {
    expect_line report "^tall;$1;descend;"
    expect_equal "$2" "$(grep -oF ';descend' report | wc -l)"
}

start_tracing_letters() {
    cp "$FIXTURES/tall" .
    mkfifo letters
    exec {LETTERS}<>letters
    start sh -c 'exec ./tall <letters'
    local target=$!
    wait_until grep -qx tall "/proc/$target/comm"
    start_tool trace -U -p $target "$@" ./tall:leaf
}

has_events() {
    (($(grep -c '^$' report) >= $1))
}

# call LETTER...: each call comes after the tool has unwound the one before.
call() {
    local letter
    for letter; do
        printf %s "$letter" >&"$LETTERS"
        wait_until has_events $((++CALLS))
    done
}

# A frame in parentheses is known only where its callee keeps the return address at the bottom of its own frame.
expect_stacks() {
    finish_tool INT
    sed -E "s/ \((\w+)\)/${RETURN_ADDRESS_AT_BOTTOM:+ \\1}/" | diff - <(event_stacks | sed 's/^leaf: //; s/ main .* _start$/ main/')
}

@test "the first stack of 30,000 frames is whole" {
    count_leaf 30000
    expect_descents '_start;.*;main' 30000
}

@test "a deeper stack keeps its innermost 32,768 frames" {
    count_leaf 33000
    expect_descents "$TRUNCATED" 32767
    expect_equal 1 "$(counter 'truncated, depth limit')"
}

@test "a stack of over 1 MiB keeps the frames in its innermost 128 KiB" {
    count_leaf 70000
    expect_line report "^tall;$TRUNCATED;descend;"
    expect_between 8100 8200 "$(grep -oF ';descend' report | wc -l)"
    expect_line log 'truncated \(stack size limit\): raise .*--max-stack-size to'
}

# bats test_tags=kernel
@test "a thread that was already waiting 20,000 frames deep has them all" {
    start_gated target "$FIXTURES/tall" 20000
    local target=$!
    wait_until grep -q '^State:.S' "/proc/$target/status"
    start_tool offcputime -f -U -p $target
    finish_tool INT
    expect_descents '_start;.*;main' 20000
}

@test "a frame of half a MiB is whole at first sight, and from then on" {
    start_tracing_letters
    call m m
    expect_stacks <<'END'
leaf modest castor main
leaf modest castor main
END
}

# bats test_tags=kernel
@test "a frame of 3 MiB cuts the first stack, and others that take its place get their own callers" {
    start_tracing_letters
    call c c c p p h h h h c c
    expect_stacks <<'END'
leaf large (castor) [truncated]
leaf large castor main
leaf large castor main
leaf large (pollux) [truncated]
leaf large pollux main
leaf lower_half (upper_half) [truncated]
leaf lower_half upper_half (castor) [truncated]
leaf lower_half upper_half castor main
leaf lower_half upper_half castor main
leaf large (castor) [truncated]
leaf large castor main
END
}

@test "a frame is not taken for the large one that had the same return address" {
    start_tracing_letters
    call c c h h h
    expect_stacks <<'END'
leaf large (castor) [truncated]
leaf large castor main
leaf lower_half (upper_half) [truncated]
leaf lower_half upper_half (castor) [truncated]
leaf lower_half upper_half castor main
END
}

@test "with --max-stack-size, nothing is read beyond that much" {
    start_tracing_letters --max-stack-size 128K
    call m m
    expect_stacks <<'END'
leaf modest (castor) [truncated]
leaf modest (castor) [truncated]
END
}
