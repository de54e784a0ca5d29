#!/usr/bin/env bats
# funclatency, and the ends of calls that it shares with funcslower and trace.

load helpers/common
load helpers/trace
load helpers/store
load helpers/postgres

# member NAME [FUNCTION]: of that function's histogram in `report`.
member() {
    jq -r --arg func "${2-}" "select((.func // \"\") == \$func) | .$1" report
}

# The fixture has timed the same twenty calls from inside and from outside.
expect_fixtures_percentiles() {
    local inner outer pair
    mapfile -t inner < <(cut -d ' ' -f 1 times | sort -n)
    mapfile -t outer < <(cut -d ' ' -f 2 times | sort -n)
    expect_equal 20 "$(member count)"
    for pair in p50:9 p90:17 p99:19 max:19; do
        expect_between $((inner[${pair#*:}] * 95 / 100)) $((outer[${pair#*:}] * 105 / 100)) "$(member "${pair%:*}")"
    done
}

# bats test_tags=native
@test "percentiles are within 5% of the caller's own, for a function and between two probes" {
    use timed
    # Nothing may come between the fixture's clock and the probes.
    run_tool funclatency --format json ./timed:nap -- sh -c 'chrt -f 1 ./timed naps >times'
    expect_fixtures_percentiles
    run_tool funclatency --format json --between u:./timed:start u:./timed:done -- sh -c 'chrt -f 1 ./timed naps >times'
    expect_fixtures_percentiles
}

# bats test_tags=kernel
@test "recursion and tail calls are timed, and calls left by an exception or longjmp are counted" {
    use timed
    run_tool funclatency -F --format json ./timed:{descend,forward,leave} -- ./timed shapes
    expect_status 0
    expect_line log '^survived$'
    expect_equal '100 1 3' "$(member count descend) $(member count forward) $(member count leave)"
    (($(member total descend) >= 100 * 20000000 && $(member max forward) >= 20000000))
    expect_line log ' 104 calls, 0 lost; 6 more began and were not seen to end'
}

@test "an exception passes through a timed function of a C library" {
    use timed
    cp "$(ldd timed | awk '/libc\.so/ { print $3 }')" .
    run_tool funclatency ./libc.so.6:qsort_r -- env LD_LIBRARY_PATH=. ./timed shapes
    expect_status 0
    expect_line log '^survived$'
    expect_line log ' 1 more began'
}

@test "an exception passes through C that loads its C++ during the run" {
    use host plugin.so
    run_tool funclatency ./host:relay -- ./host
    expect_status 0
    expect_line log '^survived$'
    expect_line log ' 1 call, 0 lost; 1 more began'
}

# bats test_tags=x86
@test "data within a function is not taken for its return instructions" {
    use host plugin.so
    run_tool funclatency ./host:constant -- ./host
    expect_line log '^c3c3c3c3$'
    expect_line log ' 1 call, 0 lost'
}

# bats test_tags=x86
@test "a conditional tail call, which looks like a direct call, is counted and not timed" {
    use host plugin.so
    run_tool funclatency ./host:maybe -- ./host
    expect_line log ' 1 call, 0 lost; 1 more began'
}

@test "--between ends at a return without breaking an exception that passes" {
    use host plugin.so
    run_tool funclatency --between ./host:main r:./host:relay -- ./host
    expect_status 0
    expect_line log '^survived$'
}

# arm64's instructions have one size, so a word that is none hides no other.
# bats test_tags=x86
@test "code that cannot be decoded gets no return probe where an exception may pass" {
    use host plugin.so
    run_tool funclatency ./host:garbled -- ./host
    expect_status 1
    expect_line log 'cannot decode all of garbled'
}

@test "an exception passes through a library after a C program has become a C++ one" {
    use timed
    cp "$(ldd timed | awk '/libc\.so/ { print $3 }')" .
    mkfifo go
    start env LD_LIBRARY_PATH="$PWD" sh -c 'echo $$ >pid; read -r _ <go; exec ./timed shapes >said'
    wait_until test -s pid
    start_tool funclatency -p "$(<pid)" ./libc.so.6:qsort_r
    echo >go
    finish_tool
    expect_line said '^survived$'
    expect_line log ' 1 more began'
}

# bats test_tags=kernel
@test "a call that an exception left is not ended by a direct call of its tail callee" {
    use timed
    run_tool funclatency ./timed:check -- ./timed dispatch
    expect_line log ' 1 call, 0 lost; 2 more began'
    run_tool funcslower -m 1 --inside ./timed:check -- ./timed dispatch
    expect_line log ' 1 call, .* 2 more began'
}

# bats test_tags=kernel
@test "in C, return probes time recursion and tail calls, and calls left by longjmp are counted" {
    use jumps
    run_tool funclatency -F --format json ./jumps:{descend,forward,leave} -- ./jumps
    expect_equal '10 1 3' "$(member count descend) $(member count forward) $(member count leave)"
    (($(member total descend) >= 10 * 20000000 && $(member max forward) >= 20000000))
    expect_line log ' 14 calls, 0 lost; 3 more began'
}

# bats test_tags=kernel
@test "no call is missed where one thread preempts another in our program" {
    use jostle
    run_tool funclatency --format json ./jostle:turn -- sh -c './jostle >calls'
    expect_equal "$(<calls)" "$(member count)"
}

# bats test_tags=kernel
@test "Go's calls are timed while their stacks move, and a panic is counted" {
    use migrant
    run_tool funclatency -F --format json ./migrant:main.{serve,grow} -o calls.json -- ./migrant
    expect_line report '^survived$'
    mv calls.json report
    expect_equal "8 $((8 * 201))" "$(member count main.serve) $(member count main.grow)"
    (($(member total main.serve) >= 8 * 50000000))
    expect_line log '; 2 more began'
}

# shellcheck disable=SC2016
@test "trace pairs a Go function's result with its own arguments" {
    use migrant
    run_tool trace 'r:./migrant:main.serve "%d %d", retval - arg1, $latency >= 50000000' -- ./migrant
    expect_line log '^survived$'
    expect_equal '8 main.serve 100 1' "$(events | uniq -c | xargs)"
}

# bats test_tags=kernel
@test "a system call has bcc's histogram, split by a label" {
    use jumps
    run_tool funclatency -m --labels comm sys_clock_nanosleep -- sh -c './jumps; sleep 0.3'
    expect_line report '^Tracing 1 functions for "sys_clock_nanosleep"\.\.\. Hit Ctrl-C to end\.$'
    expect_line report '^     msecs               : count     distribution$'
    expect_line <(sed -n '/^comm = jumps$/,/^avg/p' report) 'msecs, count: 2$'
    sed -n '/^comm = sleep$/,/^p50/p' report >section
    expect_line section '^ +[0-9]{3,} -> [0-9]+ +: 1        \|\*{40}\|$'
    expect_line section '^p50 = [0-9]{3,}, p90 = [0-9]+, p99 = [0-9]+, max = [0-9]{3,} msecs$'
}

# bats test_tags=guest
@test "kernel functions are timed, by name and by pattern" {
    use jumps
    run_tool funclatency --format json do_nanosleep -- ./jumps
    expect_equal 2 "$(member count)"
    (($(member total) >= 40000000))
    run_tool funclatency -F --format json 'hrtimer_nanoslee*' -- ./jumps
    expect_equal 2 "$(member count hrtimer_nanosleep)"
    run_tool funcslower --inside -K -a 2 -m 10 do_nanosleep -- ./jumps
    expect_equal 2 "$(grep -Ec ' 0 do_nanosleep 0xffff[0-9a-f]+ 0x1$' report)"
    expect_line report ' ms blocked +.*do_nanosleep$'
}

@test "intervals share out the calls of a pattern, and lose none" {
    use timed
    run_tool funclatency -F -i 0.1 --format json './timed:na*' -- ./timed naps
    (($(member count nap | wc -l) > 2))
    expect_equal 20 "$(member count nap | jq -s add)"
}

# bats test_tags=native
@test "Postgres's queries are timed between its two probes" {
    start_postgres
    mkfifo queries
    start sh -c 'exec psql -qXAt <queries >answers'
    local writer bin=(/usr/lib/postgresql/*/bin)
    exec {writer}>queries
    echo 'SELECT pg_backend_pid();' >&"$writer"
    wait_until test -s answers
    start_tool funclatency --format json -p "$(<answers)" --between "u:${bin[-1]}/postgres:query__"{start,done}
    printf '%s\n' 'SELECT 1;' 'SELECT pg_sleep(0.2);' 'SELECT 2;' '\q' >&"$writer"
    finish_tool
    expect_equal 3 "$(member count)"
    (($(member max) >= 200000000 && $(member p50) < $(member max)))
}

@test "what cannot be timed is refused" {
    run_tool funclatency
    expect_error 2 'no function'
    run_tool funclatency --between sys_read -- true
    expect_error 2 'two probes'
    run_tool funclatency t:sched:sched_switch -- true
    expect_error 2 'is no function; --between'
}
