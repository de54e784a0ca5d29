# For the tests of trace and stackcount. A uprobe for a command traps every process that maps the file, so
# each test probes copies of its own.

# use NAME...: copies those programs of tests/fixtures/probed to the working directory.
use() {
    cp --force "${@/#/$FIXTURES/probed/}" .
}

# Prints each event of `report` as "FUNC MESSAGE". Only for the default columns.
events() {
    perl -ne 'print "$1 $2" =~ s/ $//r, "\n" if /^\d+ +\d+ +\S+ +(\S+) +(.*)/' report
}

# expect_events LINE...: trace ended well, and these were all its events, in this order.
expect_events() {
    expect_status 0
    diff <(printf '%s\n' "$@") <(events) || fail "the events differ: < expected, > got"
}

# expect_event REGEX: it matches the whole of some "FUNC MESSAGE".
expect_event() {
    events >event-list
    expect_line event-list "^$1\$"
}

# Prints each event of `report` as "FUNC: leaf caller ...", with bare names.
event_stacks() {
    perl -00 -ne 'print "$1: ", join(" ", /^ {8}(\S+?)(?:\+0x\w+)?(?: |$)/mg), "\n" if /^\d+ +\d+ +\S+ +(\S+)/m' report
}

# expect_refusal PROBE REGEX: trace says why in one line, points at the spot, and does not start its command.
expect_refusal() {
    run_tool trace "$1" -- touch started
    ((STATUS == 1 || STATUS == 2)) || fail "$1: expected a refusal, got exit status $STATUS"
    expect_line log "^trace: .*$2"
    expect_line log '^ +\^~*$'
    expect_equal 3 "$(wc -l <log)"
    expect_empty report
    [[ ! -e started ]]
}

# "${WITHOUT_KPROBES[@]}" COMMAND...: runs it where the kernel seems to have none.
# shellcheck disable=SC2016,SC2034
WITHOUT_KPROBES=(unshare --mount sh -c 'mount -t tmpfs none /sys/bus/event_source/devices/kprobe/ && exec "$@"' sh)

has_kernel_function() {
    grep -qw "[tT] $1\$" /proc/kallsyms
}

