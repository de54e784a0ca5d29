#!/usr/bin/env bats
# pprof, JSON and --interval, as their usual readers see them.

load helpers/common
load helpers/labels

# Fails if pprof has anything to complain of.
pprof() {
    GOENV=off GOTOOLCHAIN=local GOCACHE=$BUILD/go/cache go tool pprof "$@" 2>pprof.log
    expect_empty pprof.log
}

# pprof_total ARG...: prints the sum of the first kind of value, over the samples that are kept.
pprof_total() {
    pprof -top -sample_index=0 -nodefraction=0 "$@" | sed -n 's/^Showing nodes accounting for \([0-9]*\),.*/\1/p'
}

# start_one NAME PROGRAM: as start_each, for a path with white space.
start_one() {
    start_gated "$@"
    PIDS=$! GATES=("$1")
}

# count_checkpoints ARG...: stackcount on 2 threads, each with 3 for each tenant and 2 for none.
count_checkpoints() {
    rm -f ./*.gate
    start_each "$LABELLED/glibc-program" nap 3
    watch_each stackcount "$CHECKPOINT" "$@"
}

@test "go tool pprof reads, filters and merges our files, and its totals are the folded ones" {
    count_checkpoints -f
    expect_equal 16 "$(samples)"
    count_checkpoints -o one.pb.gz --labels tenant
    count_checkpoints -o two.pb.gz
    expect_equal 16 "$(pprof_total one.pb.gz)"
    expect_equal 6 "$(pprof_total -tagfocus=tenant=acme one.pb.gz)"
    expect_equal 6 "$(pprof_total -tagfocus="trace_id=$GLOBEX_TRACE" two.pb.gz)"
    expect_equal 8 "$(pprof_total -tagfocus="tid=$PIDS" two.pb.gz)"
    expect_equal 32 "$(pprof_total one.pb.gz two.pb.gz)"
    expect_equal 12 "$(pprof_total -tagfocus=tenant=globex -focus=for_globex one.pb.gz two.pb.gz)"
}

@test "pprof has the period, build ids, addresses, inlined frames and lines" {
    local program=$LABELLED/glibc-program source=$BATS_TEST_DIRNAME/../fixtures/labels/tenants.c line address id
    start_each "$program" burn 3
    watch_each profile -v -F 1000 -o cpu.pb.gz
    expect_equal "$(counter reported)" "$(pprof_total cpu.pb.gz)"
    pprof -raw cpu.pb.gz >raw
    expect_line raw '^PeriodType: cpu nanoseconds$'
    expect_line raw '^Period: 1000000$'
    expect_line raw '^samples/count cpu/nanoseconds'
    expect_equal '' "$(awk '/^ +[0-9]+ +[0-9]+: / && $1 * 1000000 != $2 + 0' raw)"
    id=$(readelf --notes "$program" | sed -n 's/.*Build ID: //p')
    expect_line raw "^1: .* $program $id "
    line=$(grep -n ' for_acme();' "$source") address=$(return_address "$program" serve for_acme)
    expect_line raw "$(printf '%#x' $((address - 1))) M=1 serve .*tenants.c:${line%%:*}\b"
    grep -A 1 ' M=1 serve_on_two_threads ' raw >inlined
    expect_line inlined '^ +main .*tenants.c:[0-9]+'
}

@test "offcputime's pprof has waits and their time" {
    start_each "$LABELLED/glibc-program" nap 3
    watch_each offcputime -v -o off.pb.gz
    pprof -raw off.pb.gz >raw
    expect_line raw '^waits/count off_cpu/nanoseconds'
    expect_line raw 'state:\[sleeping\] tenant:\[acme\]'
    expect_equal "$(counter reported)" "$(awk '/^ +[0-9]+ +[0-9]+: / { sum += $2 } END { printf "%.0f", sum }' raw)"
}

@test "JSON has a record for each stack, and the totals last" {
    count_checkpoints -o counts.json --where tenant=acme --where tenant=globex
    jq -es --arg pid "$PIDS" '
        (.[:-1] | all(.type == "stack" and .labels.pid == $pid and .truncated == false))
        and ([.[] | select(.labels.tenant == "acme" and any(.frames[]; .name == "for_acme")).value] | add) == 6
        and (last | [.type, .tool, .seen, .reported, .filtered, .lost, .losses, .start < .end])
            == ["totals", "stackcount", 16, 12, 4, 0, {}, true]' counts.json
}

@test "JSON and pprof are valid whatever bytes a name holds" {
    local name=$'a"\\\n\xff;b'
    cp "$LABELLED/cases" "$name"
    start_one first "./$name"
    watch_each stackcount "$CHECKPOINT" --format json
    iconv -f UTF-8 -t UTF-8 report >valid
    jq -es 'any(.labels.a == "x;y\nz\\x00\\xff\u001b\" 7" and .labels["k\n;\u001b\\xfe"] == "v"
        and .labels.comm == "a\"\\\n\\xff;b" and any(.frames[]; .name == "show"))' valid
    start_one second "./$name"
    watch_each stackcount "$CHECKPOINT" -o odd.pb.gz
    pprof -tags odd.pb.gz | iconv -f UTF-8 -t UTF-8 >tags
    grep -F 'x;y\x0az\x00\xff\x1b" 7' tags
}

@test "a run with no events gives a file that pprof reads" {
    run_tool profile --where tenant=nobody -o empty.pb.gz -- true
    pprof -raw empty.pb.gz >raw
    expect_line raw '^Samples:'
}

@test "stackbuildid writes JSON with the built-in labels" {
    run_tool stackbuildid -F 999 --format json -- "$FIXTURES/chain-frame-pointers"
    jq -es 'last.reported == ([.[:-1][].value] | add) and any(.labels.comm == "chain-frame-poi" and .labels.cgroup)' report
}

@test "--interval writes one whole file for each interval, with no gap and no event missed" {
    start_each "$LABELLED/glibc-program" repeat acme
    start_tool stackcount -v "$CHECKPOINT" -p "$PIDS" --interval 1 -o 'count-%Y%m%dT%H%M%S.json'
    open_gate "${GATES[@]}"
    wait_until compgen -G 'count-*'
    finish_tool TERM
    expect_equal '' "$(find . -name '*count-*' | grep -Ev '^./count-[0-9]{8}T[0-9]{6}(-2)?\.json$')"
    tail -qn 1 count-* | jq -es --argjson seen "$(counter seen)" 'sort_by(.start)
        | length >= 2 and ([.[].reported] | add) == $seen and [.[1:][].start] == [.[:-1][].end]'
    expect_equal "$(counter seen)" "$(jq -s '[.[] | select(.labels.tenant == "acme").value] | add' count-*)"
}

@test "pprof with --interval needs the time in the file's name" {
    run_tool profile --interval 1 -o cpu.pb.gz -- true
    expect_error 2 'one interval'
}
