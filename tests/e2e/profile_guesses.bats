#!/usr/bin/env bats
# Where unwind data is missing or false, a stack has all its callers or is marked as truncated.
# bats file_tags=x86

load helpers/common
load helpers/profile

ANONYMOUS='\[anon\+0x[0-9a-f]+\]'

@test "an outer function's frame pointer is not followed past the callers in between" {
    sample -U -- "$FIXTURES/misleading" frameless
    expect_every work "($MAIN;outer;inner|^misleading;$TRUNCATED);$ANONYMOUS;work"
}

@test "generated code keeps its caller before it has set its frame pointer, and after it has restored it" {
    sample_running "$FIXTURES/misleading" slow_prologue
    expect_every "$ANONYMOUS" "$MAIN;outer;inner;$ANONYMOUS"
}

@test "an earlier call's return address at the top of generated code's frame is not its caller" {
    sample -U -- "$FIXTURES/misleading" unwritten_frame
    expect_every "$ANONYMOUS" "($MAIN;outer;inner|^misleading;$TRUNCATED);$ANONYMOUS"
}

@test "a return address of 0 is no root in the middle of a stack" {
    sample -U -- "$FIXTURES/misleading" false_unwind_data
    expect_every work "^misleading;$TRUNCATED;false_unwind_data;work"
    expect_line log 'truncated \(bad return address\)'
}

@test "Java methods without frame pointers are not taken for the children of the JVM's entry stub" {
    start java -XX:-PreserveFramePointer -XX:-Inline -XX:TieredStopAtLevel=1 -cp "$FIXTURES" Orders >out
    local java=$!
    wait_until test -s out
    sample -U --no-runtime -p $java 1
    expect_stack "$ANONYMOUS\$"
    # Every stack of that thread has the stub, two run() methods and takeOrders().
    expect_no_stack "JavaCalls::call_helper[^;]*(;$ANONYMOUS){1,3}\$"
}

@test "LuaJIT's exits from its traces are no roots" {
    sample -U -F 4999 -- luajit -Ohotexit=1000000 -e '
        local sum = 0
        while os.clock() < 0.5 do
            for i = 1, 100000 do sum = sum + (i % 3 == 0 and 1 or i % 5 == 0 and 2 or 3) end
        end'
    expect_stack '^luajit;...;lua_pcall'
    expect_no_stack '^luajit;[^;]+' "!^luajit;($TRUNCATED|_start|_dl_start_user)"
}
