#!/usr/bin/env bats
# Hand-written assembly, generated code that keeps no frame pointer, and interpreters that are not read.
# bats file_tags=x86

load helpers/common
load helpers/profile

ANONYMOUS='\[anon\+0x[0-9a-f]+\]'
IN_PCRE='\[libpcre2[^;]*\]'
GAP='\[missing frames\]'
OTHER_CODE='\[anon\+0x100000..\]'

@test "stacks cross assembly that uses AVX-512, keeps its stack pointer elsewhere, or calls unaligned" {
    sample -U -- "$FIXTURES/assembly"
    local name
    for name in vectors sp_in_register sp_in_frame unaligned; do
        expect_every "$name;spin" "$MAIN;run;$name;spin"
    done
}

@test "a regular expression that PCRE2 has compiled has its callers" {
    sample_running "$FIXTURES/regex" long
    expect_every "$ANONYMOUS" "$MAIN;dispatch;match;pcre2_jit_match_8;$IN_PCRE(;$ANONYMOUS)+\$"
}

@test "a compiled expression has its callers where PCRE2 is bundled under other names, as in PHP" {
    sample_running "$FIXTURES/regex-bundled" short
    expect_every "$ANONYMOUS" "$MAIN;dispatch;match;php_pcre2_jit_match(;$ANONYMOUS)+\$"
}

@test "a short match has its callers in its prologue and epilogue too" {
    sample_running "$FIXTURES/regex" short
    expect_every "$ANONYMOUS" "$MAIN;dispatch;match;pcre2_jit_match_8(;$ANONYMOUS)+\$"
}

@test "what a finished match has left in the frame of other generated code does not become frames" {
    sample_running "$FIXTURES/regex" bait
    expect_every "$OTHER_CODE" "($MAIN;dispatch|^regex;$TRUNCATED);$OTHER_CODE\$"
}

@test "generated code that PCRE2 calls back has a gap above it, and then the frames that are certain" {
    sample_running "$FIXTURES/regex" callout
    expect_stack "^regex;$TRUNCATED;_start;...;main;dispatch;match;pcre2_jit_match_8;$GAP;$OTHER_CODE\$"
    expect_no_stack "pcre2_jit_match_8;$OTHER_CODE"
    expect_line log 'truncated \(generated code\)'
}

@test "LuaJIT's traces have the callers that its interpreter has, also in a coroutine" {
    local work='local function work() local x = 0; while true do x = x % 7 + 1 end end; print("ready"); io.flush()'

    sample_running luajit -e "$work; work()"
    expect_every "$ANONYMOUS" "$MAIN;lua_cpcall;...;lua_pcall;$ANONYMOUS"
    sample_running luajit -e "$work; coroutine.wrap(work)()"
    expect_every "$ANONYMOUS" "$MAIN;lua_cpcall;...;lua_pcall;[^;]+;$ANONYMOUS"
}

@test "a trace with a large frame is not put under the C function that called the trace before it" {
    # string.gsub() calls nested(). spills() has no such caller, and leaves slots of its frame unwritten.
    sample_running luajit -e '
        local names, values = {}, {}
        for i = 1, 40 do names[i], values[i] = "a" .. i, "t[" .. i .. "] * k" end
        local spills = load("local t = ...; local s = 0; for k = 1, 2000 do local " .. table.concat(names, ",") ..
            " = " .. table.concat(values, ",") .. "; s = s + math.sin(k) + " .. table.concat(names, "+") .. " end")
        local function nested() local s = 1; for i = 1, 20000 do s = math.exp(-s) end end
        local numbers = {}
        for i = 1, 40 do numbers[i] = i + 0.5 end
        print("ready"); io.flush()
        while true do string.gsub("a", ".", nested); spills(numbers) end'
    expect_every "$ANONYMOUS;[^;]*exp[^;]*" "$MAIN;...;lua_pcall;[^;]+;[^;]+;$ANONYMOUS;[^;]*exp[^;]*"
    expect_every "$ANONYMOUS;[^;]*sin[^;]*" "main;...;lua_pcall(;$GAP)?;$ANONYMOUS;[^;]*sin[^;]*"
}

@test "a scheduler of Erlang's has its outer frames above a gap, even while it is on another stack" {
    local outer="^scheduler;$TRUNCATED;_start;...;main;process_main;$GAP;$ANONYMOUS"

    sample -U -- "$FIXTURES/scheduler"
    expect_every 'erts_schedule;burn' "$outer;erts_schedule;burn"
    expect_stack "$outer\$"
    expect_no_stack "leave_remains.*$ANONYMOUS"
    expect_line log '; Erlang functions are not read: only the interpreter.s native frames show$'
}

@test "for Perl and Lua, the closing line says that their functions are not read, and asks for nothing" {
    sample -U -- perl -e '1 while (times)[0] < 0.1'
    expect_line log '; Perl functions are not read: only the interpreter.s native frames show'

    sample -U -- luajit -e 'local x = 0; for i = 1, 5e7 do x = x + i % 7 end'
    expect_line log '; Lua functions are not read: only the interpreter.s native frames show$'
    expect_no_line log 'perf map|--symbols'

    sample -U -- "$FIXTURES/chain"
    expect_no_line log 'are not read'
}
