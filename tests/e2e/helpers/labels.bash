# For the tests of labels and formats, on the programs of tests/fixtures/labels.

export LABELLED=$FIXTURES/labels GO_TENANTS=${GO_FIXTURES:-$FIXTURES/go}/tenants
export ACME_TRACE=4bf92f3577b34da6a3ce929d0e0e4736 GLOBEX_TRACE=0af7651916cd43dd8448eb211c80319c
export SPAN=00f067aa0ba902b7

# What the fixtures' checkpoint() calls.
export CHECKPOINT=t:syscalls:sys_enter_$ACCESS

# start_each 'PROGRAM...' ARG...: starts them at their gates. Their pids are in $PIDS, with commas.
start_each() {
    local program
    PIDS='' GATES=()
    for program in $1; do
        start_gated "${program##*/}" "$program" "${@:2}"
        PIDS+=${PIDS:+,}$! GATES+=("${program##*/}")
    done
}

# watch_each TOOL ARG...: runs it on those programs, from their gates to their ends.
watch_each() {
    start_tool "$@" -p "$PIDS"
    open_gate "${GATES[@]}"
    finish_tool
}

# trace_checkpoints ARG...: the same, with an event in JSON for each checkpoint.
trace_checkpoints() {
    watch_each trace --format json "$CHECKPOINT \"%s\", args->filename" "$@"
}

# Prints each event as "CHECKPOINT: KEY=VALUE...", with the application's labels only.
own_labels() {
    jq -r '.message + ":" + (.labels | del(.pid, .tid, .cpu, .comm, .thread_name, .cgroup, .container)
        | to_entries | map(" \(.key)=\(.value)") | sort | join(""))' report
}

# expect_labels LINE...: for the checkpoints that these lines name, they are all that own_labels prints.
expect_labels() {
    own_labels >labels
    diff <(printf '%s\n' "$@" | sort) <(printf '%s: \n' "${@%%:*}" | sed 's/ $//' |
        awk -F: 'NR == FNR { wanted[$1]; next } $1 in wanted' - labels | sort -u) ||
        fail "the labels differ: < expected, > got"
}

# expect_checkpoints PROGRAMS ROUNDS: each checkpoint of the two threads of each had exactly its labels.
expect_checkpoints() {
    local threads=$((2 * $1))
    diff <(own_labels | sort | uniq -c | sed 's/^ *//') - <<END || fail "the labels differ: < got, > expected"
$((threads * $2)) acme: tenant=acme trace_id=$ACME_TRACE
$threads fresh:
$((threads * $2)) globex: tenant=globex trace_id=$GLOBEX_TRACE
$threads idle:
END
}

# expect_own_tenants [ROOT]: in folded stacks by tenant, after any ROOT, each one's work is all under its name.
expect_own_tenants() {
    local tenant
    for tenant in acme globex; do
        expect_every "^${1:+$1;}tenant=[^;]+;...;(main\.)?for_$tenant" "tenant=$tenant" || return
    done
}

# The CPU time of the two tenants is 3:1.
expect_three_to_one() {
    local acme globex
    acme=$(samples tenant=acme) globex=$(samples tenant=globex)
    expect_between 67 83 $((100 * acme / (acme + globex)))
}

# expect_measured_waits FILE ROUNDS: each tenant's time off the CPU lies between what the two threads asked
# for, less the way into the sleep, and what the fixture measured and wrote there.
expect_measured_waits() {
    local acme globex
    read -r acme globex < <(tail -n 1 "$1")
    expect_between $((2 * $2 * 14000)) $((acme + 100)) "$(samples tenant=acme '(main\.)?for_acme;(main\.)?nap')"
    expect_between $((2 * $2 * 4500)) $((globex + 100)) "$(samples tenant=globex '(main\.)?for_globex;(main\.)?nap')"
}
