#!/usr/bin/env bats
# profile's two layouts, its messages, and where they go.

load helpers/common
load helpers/profile

OFFSET='\+0x[0-9a-f]+'

# text ARG...: runs profile to a good end, in its default layout.
text() {
    run_tool profile -F 999 "$@"
    expect_status 0
}

# expect_lines REGEX...: the report has consecutive lines that match these in full.
expect_lines() {
    perl -0777 -e 'my $lines = join "\n", @ARGV; exit(<STDIN> !~ /^$lines$/m)' -- "$@" <report ||
        fail "the report lacks these lines:" "$@"
}

# expect_header TEXT
expect_header() {
    expect_equal "$1" "$(head -n 1 report)"
}

@test "text: a record is its frames from the leaf up, its process, and its count" {
    start_gated target "$FIXTURES/chain"
    local pid=$!
    start_tool profile -F 999 -p $pid
    open_gate target
    finish_tool

    expect_header "Sampling at 999 Hertz of PID [$pid] by user + kernel stack... Hit Ctrl-C to end."
    expect_lines '' \
        "    burn$OFFSET \[chain\]" \
        "    inner$OFFSET \[chain\]" \
        "    middle$OFFSET \[chain\]" \
        "    outer$OFFSET \[chain\]" \
        "    main$OFFSET \[chain\](\n    .* \[libc\.so\.6\])+" \
        "    _start$OFFSET \[chain\]" \
        "    -                chain \($pid\)" \
        '        \d+' \
        ''
}

@test "text: records come in ascending order of count, and add up to the closing line" {
    text -- "$FIXTURES/reader"
    grep -E '^ {8}[0-9]+$' report >counts
    sort --check --numeric-sort counts
    expect_line log "^profile: $(awk '{ sum += $1 } END { print sum }' counts) samples, "
}

@test "text: a caller's offset is that of its return address" {
    local start after_call
    start=$(symbol_address "$FIXTURES/chain" inner)
    after_call=$(return_address "$FIXTURES/chain" inner burn)
    text -- "$FIXTURES/chain"
    expect_lines "    inner\+$(printf %#x $((after_call - start))) \[chain\]"
}

@test "text: -d puts a line between the kernel's frames and the user's" {
    text -d -- "$FIXTURES/reader"
    expect_lines "    $SYSCALL_ROOT$OFFSET \[kernel\]" '    --' "    .* \[libc\.so\.6\]"
    expect_no_line <(grep -A 1 '^$' report) '^    --$'
}

@test "text: -A puts the address before each frame" {
    local address
    address=$(symbol_address "$FIXTURES/chain-no-pie" inner)
    text -A -- "$FIXTURES/chain-no-pie"
    [[ $(grep -m 1 ' inner+' report) =~ ^\ {4}(0x[0-9a-f]{16})\ inner\+(0x[0-9a-f]+)\ \[chain-no-pie\]$ ]]
    expect_equal $((address)) $((BASH_REMATCH[1] - BASH_REMATCH[2]))
}

@test "text: labels, in the order given, replace the line that names the process" {
    text --labels comm,thread_name -- "$FIXTURES/threads" red
    expect_lines '    .* \[libc\.so\.6\]' \
        '    -                comm=threads' \
        '    -                thread_name=red' \
        '        \d+'
    expect_no_line report '^    -  .*\([0-9]+\)$'
}

@test "text: the header tells the rate, the target, the stacks and the CPU" {
    run_tool profile -- true
    expect_header 'Sampling at 49 Hertz of command true by user + kernel stack... Hit Ctrl-C to end.'
    run_tool profile -U -c 5000000 -C 0 7 -- true
    expect_header 'Sampling at every 5000000 events of command true by user stack on CPU#0 for 7 secs.'
}

@test "text: the header lists the threads" {
    start_gated first "$FIXTURES/chain"
    local first=$!
    start_gated second "$FIXTURES/chain"
    local second=$!
    start_tool profile -K -L $first,$second
    finish_tool INT
    expect_header "Sampling at 49 Hertz of TID [$first, $second] by kernel stack... Hit Ctrl-C to end."
}

@test "folded: lines are sorted and merged, and add up to the closing line" {
    sample -- sh -c "'$FIXTURES/reader' && '$FIXTURES/reader'"
    expect_no_line <(grep -Ev '^[^ ]+ [1-9][0-9]*$' report) '^'
    sed 's/ [0-9]*$//' report | sort --check --unique
    expect_line log "^profile: $(samples) samples, "
}

@test "folded: -U leaves out the kernel's frames" {
    sample -U -- "$FIXTURES/reader"
    expect_share 50 100 "$MAIN;read_file;read"
    expect_no_stack "$IN_SYSCALL"
}

@test "folded: -K leaves out the user's frames, and still counts samples that have no others" {
    sample -K -- sh -c "'$FIXTURES/reader' && '$FIXTURES/chain'"
    expect_stack "^reader;$SYSCALL_ROOT;...;vfs_read"
    expect_stack '^chain$'
    expect_no_stack "main|$TRUNCATED"
}

@test "folded: -a marks kernel frames, and -d separates them from user frames" {
    sample -ad -- sh -c "'$FIXTURES/reader' && '$FIXTURES/chain'"
    expect_stack "$MAIN;read_file;read;...;-(;[^;]+_\[k\])+\$"
    expect_stack "$MAIN;$CHAIN\$"
    expect_no_stack '-$'
}

@test "folded: flamegraph.pl reads awkward thread names without a warning" {
    sample -- "$FIXTURES/threads" 'a;b 7' $'two\nlines' 'x 1.5'
    expect_stack '^a:b_7;...;burn'
    expect_stack '^two\\x0alines;...;burn'
    expect_stack '^x_1\.5;...;burn'
    expect_flame_graph
    expect_line <(tr -d , <graph.svg) "<title>all \($(samples) samples"
}

@test "folded: a name that ends in a number is not taken for a count when it is the whole stack" {
    sample -K -- "$FIXTURES/threads" 'a;b 7'
    expect_stack '^a:b_7$'
    expect_flame_graph
    expect_line <(tr -d , <graph.svg) "<title>all \($(samples) samples"
}

@test "long options mean what the short ones do" {
    run_tool profile --folded --frequency 999 --annotations --delimited --include-idle --verbose \
        --stack-storage-size 1024 -- "$FIXTURES/reader"
    expect_status 0
    expect_stack 'read;...;-;...;vfs_read_\[k\]'
    expect_balanced_counters
}

@test "--format chooses the layout" {
    run_tool profile -F 999 --format folded -- "$FIXTURES/chain"
    expect_chain_in chain
    run_tool profile --format text -- true
    expect_line report '^Sampling at '
}

@test "stderr has one line when the probes are live, and one at the end" {
    sample -- "$FIXTURES/chain"
    expect_equal 2 "$(wc -l <log)"
    expect_line <(head -n 1 log) '^profile: ready: '
    expect_line <(tail -n 1 log) \
        '^profile: [0-9]+ samples, [0-9.]+% whole stacks, [0-9.]+% of frames named, 0 lost(; .+)?$'
}

@test "the closing line's shares are those of the report" {
    local whole named
    fixture_as bare chain-no-pie-stripped
    sample -U --labels none -- sh -c "./bare; '$FIXTURES/dead_end'"
    read -r whole named < <(sed -En 's/.* ([0-9]+)[0-9.]*% whole stacks, ([0-9]+)[0-9.]*% of.*/\1 \2/p' log)
    expect_share $((whole - 1)) $((whole + 2)) "!$TRUNCATED"
    # Six of the eight frames of `bare` have no name.
    expect_between 15 60 "$named"
}

@test "-v accounts for every sample" {
    sample -v -- "$FIXTURES/chain"
    expect_equal "$(samples)" "$(counter reported)"
    expect_balanced_counters
    expect_line <(tail -n 1 log) '^profile: [0-9]+ samples, '
}

@test "-q leaves stderr empty" {
    sample -q -- "$FIXTURES/chain"
    expect_chain_in chain
    expect_empty log
}

@test "a command's stdout goes to stderr when the report is piped" {
    sample -- echo hello
    expect_line log '^hello$'
    expect_no_line report hello
}

@test "on a terminal, a command keeps its stdout" {
    run_tool script --quiet --return --command 'profile -f -- echo hello 2>errors' /dev/null
    expect_status 0
    expect_line report '^hello'
    expect_no_line errors '^hello'
}

@test "a terminal gets a status line while the run lasts" {
    start_gated target "$FIXTURES/chain"
    start script --quiet --flush --command "profile -f -p $! >report" log >/dev/null
    # The target never leaves its gate, so this cannot be the closing line.
    wait_until grep -Eq '[0-9]+ samples' log
}

@test "-o takes the format from the file's name, and leaves stdout to the command" {
    run_tool profile -F 999 -o out.folded -- sh -c "'$FIXTURES/chain'; echo hello"
    expect_status 0
    expect_equal hello "$(<report)"
    mv out.folded report
    expect_chain_in chain
}

@test "-o with another name takes the format from the flags" {
    text -o out.txt -- "$FIXTURES/chain"
    expect_line out.txt "^    burn$OFFSET \[chain\]$"
    sample -o out.txt -- "$FIXTURES/chain"
    mv out.txt report
    expect_chain_in chain
}

@test "-o replaces a file only when the report is complete" {
    mkdir folder
    echo old >folder/out.folded
    start_gated target "$FIXTURES/chain"
    start_sampling -o folder/out.folded -p $!
    expect_equal old "$(<folder/out.folded)"
    open_gate target
    finish_tool
    expect_equal out.folded "$(ls -A folder)"
    mv folder/out.folded report
    expect_chain_in chain
}

@test "-o makes no file if the tool is killed" {
    start_gated target "$FIXTURES/chain"
    start_sampling -o out.folded -p $!
    kill -KILL "$TOOL_PID"
    wait_for_tool
    [[ ! -e out.folded ]]
}

@test "--help and --version print to stdout and run nothing" {
    run_tool profile --help -- touch ran
    expect_status 0
    expect_line report '^Usage: profile '
    run_tool profile -V -- touch ran
    expect_status 0
    expect_line report '^profile .*[0-9]+\.[0-9]+\.[0-9]+'
    [[ ! -e ran ]]
}
