#!/usr/bin/env bats
# Probes read a program's global variables by name.

load helpers/common
load helpers/trace

@test "globals have the types that DWARF gives them, and a static one is that of the probed file" {
    use globals
    run_tool trace './globals:serve (served == 40) "%s %s %d %s %d", query, banner, state.depth, state.user, level' \
        './globals:twin "%d %d %s", level, sizeof(level), state.user' -- ./globals
    expect_events 'serve select 1 hello -3 ann 1' 'twin 2 8 ann'
}

@test "a return probe reads a global at the return" {
    use globals
    run_tool trace 'r:./globals:serve "%d", served' 'r:./globals:main "%s", query' -- ./globals
    expect_events 'serve 41' 'main select 1'
}

@test "a stripped program's globals are found among its dynamic symbols" {
    use globals-stripped
    run_tool trace './globals-stripped:serve "%s %s %d", query, banner, served' -- ./globals-stripped
    expect_events 'serve select 1 hello 40'
}

@test "a library's variable is read where the program has copied it" {
    use globals
    cp "$(ldd globals | awk '$1 == "libc.so.6" { print $3 }')" .
    run_tool trace './libc.so.6:getppid "%d", optind' -- env LD_LIBRARY_PATH="$PWD" ./globals
    expect_events 'getppid 7'
}

# bats test_tags=native
@test "a global that is thread-local, or not the only one of its name, is refused" {
    use globals
    expect_refusal './globals:serve "%d", per_thread' 'cannot use per_thread: each thread has its own'
    strip --strip-debug globals
    expect_refusal './globals:serve "%d", level' 'cannot use level: several source files'
}
