# Running the tool under test. Its stdout goes to the file `report`, and its stderr to `log`.

# The exit status of the last run_tool or wait_for_tool.
STATUS=

# expect_built COMMAND: if it is one of ours, or else PATH would lead to its namesake in Debian.
expect_built() {
    [[ -x $BIN/$1 || ! -e $HELPERS/../../../tools/$1.c ]] || fail "$BIN/$1 has not been built"
}

# run_tool COMMAND...: runs it to its end, whatever its status.
run_tool() {
    expect_built "$1" || return
    STATUS=0
    timeout --signal KILL "$PATIENCE" "$@" >report 2>log 3>&- </dev/null || STATUS=$?
}

# run_into_closed_pipe COMMAND...: like run_tool, but nobody reads its stdout.
run_into_closed_pipe() {
    # shellcheck disable=SC2016
    run_tool perl -e 'pipe my $in, my $out; close $in; open STDOUT, ">&", $out; exec @ARGV' -- "$@"
}

# The tool ended without a word, by itself or by SIGPIPE.
expect_quiet_end() {
    ((STATUS == 141)) || expect_status 0
    expect_empty log
}

# start_tool COMMAND...: returns once its probes are live. Its pid is in $TOOL_PID.
start_tool() {
    expect_built "$1" || return
    start "$@" >report 2>log
    TOOL_PID=$!
    wait_until tool_is_ready_or_gone
    expect_line log '^[a-z]+: ready'
}

tool_is_ready_or_gone() {
    grep -Eq '^[a-z]+: ready' log || has_ended "$TOOL_PID"
}

# Waits for the tool to end by itself, whatever its status.
wait_for_tool() {
    wait_until has_ended "$TOOL_PID"
    STATUS=0
    wait "$TOOL_PID" || STATUS=$?
}

# finish_tool [SIGNAL]: sends it the signal, if any, and expects it to end well.
finish_tool() {
    (($# == 0)) || kill "-$1" "$TOOL_PID"
    wait_for_tool
    expect_status 0
}

# Ends the tool's command, which must be one that SIGTERM ends, and so the tool.
end_command() {
    kill -TERM "$TOOL_PID"
    wait_for_tool
    expect_status 143
}

# tool_holds NAME: it has a file of that name open, which may have been deleted.
tool_holds() {
    [[ -n $(find "/proc/$TOOL_PID/fd" -lname "*/$1" -o -lname "*/$1 (deleted)" 2>/dev/null) ]]
}

# has_matches COUNT REGEX: at least so many lines of the report match.
has_matches() {
    (($(grep -Ec -- "$2" report) >= $1))
}

expect_status() {
    ((STATUS == $1)) || fail "expected exit status $1, got $STATUS"
}

# expect_error STATUS REGEX...: the tool said one line, which matches every REGEX, and reported nothing.
expect_error() {
    local regex
    expect_status "$1"
    expect_empty report
    (($(wc -l <log) == 1)) || fail "an error should be exactly one line"
    for regex in '^[a-z]+: ' "${@:2}"; do
        expect_line log "$regex"
    done
}

# counter NAME: prints the sum of the -v lines "TOOL: NAME: N". NAME is a regular expression.
counter() {
    NAME=$1 perl -ne '$sum += $1 if /^\w+: (?:$ENV{NAME}): (\d+)/; END { print $sum + 0 }' log
}

# Nothing vanishes: by the counters of -v, each event that was seen is reported, filtered out or lost.
expect_balanced_counters() {
    expect_line log '^[a-z]+: seen: [1-9]'
    expect_equal "$(counter seen)" "$(counter 'reported|filtered out|lost, [^:]+')"
}

# Shows enough to understand a failure. Deep stacks lose their middle.
show_tool_output() {
    local file
    for file in log report; do
        [[ -s $file ]] || continue
        echo "--- $file"
        grep -v '^libbpf: ' "$file" | head -n 40 | sed -E 's/^(.{200}).{20,}(.{200})$/\1 ... \2/'
    done
}
