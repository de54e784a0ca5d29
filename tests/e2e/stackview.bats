#!/usr/bin/env bats
# stackview, on recordings that are written by hand, by the tools, and by Go.

load helpers/common
load helpers/store

expect_report() {
    diff <(printf '%s\n' "$@") report
}

# stack LEAF THREAD TICK...: a record of main calling LEAF. A tick is "SECONDS DURATION VALUE";
# a value of 1000 or more is that of one wait.
stack() {
    printf '%s\n' "${@:3}" | jq -Rsc --arg leaf "$1" --arg thread "$2" '
        [split("\n")[:-1][] | split(" ") | map(tonumber) | {time: (1700000000 + .[0]), duration: .[1], value: .[2],
          events: (if .[2] < 1000 then .[2] else 1 end)}] |
        {type: "stack", labels: {thread_name: $thread, pid: "7"}, frames: [{name: $leaf, module: "app"}, {name: "main", module: "app"}],
         truncated: false, value: (map(.value) | add), events: (map(.events) | add), timeline: .}'
}

# totals UNIT FROM UNTIL [LOST]
totals() {
    echo "{\"type\":\"totals\",\"unit\":\"$1\",\"start\":$((1700000000 + $2)),\"end\":$((1700000000 + $3)),\"lost\":${4-0}}"
}

# Two reports, of a second each.
write_json() {
    stack parse one '0.1 0.01 2' '0.5 0.01 3'
    stack render two '0.5 0.01 7'
    totals samples 0 1
    stack parse one '1.5 0.01 20'
    totals samples 1 2
}

@test "it shows the hottest functions by default, and needs no root" {
    write_json >cpu.json
    cp "$BIN/stackview" .
    chmod -R a+rX .
    succeed "${AS_NOBODY[@]}" ./stackview cpu.json
    expect_line report '^stackview: 32 samples in 2\.0 s'
    expect_line report '^ +25 +78\.1% +78\.1% +parse \[app\]$'
    expect_line report '^0\.00s +2\.00s$'
}

@test "it selects by label, function and time, and counts what it left out" {
    write_json >cpu.json
    succeed stackview -f --where thread_name=two --labels pid cpu.json
    expect_report 'pid=7;main;render 7'
    succeed stackview -f --focus '^(par|x)' cpu.json
    expect_report 'one;main;parse 25'
    succeed stackview -f --from 500ms --to 1.5 cpu.json
    expect_report 'one;main;parse 3' 'two;main;render 7'
    succeed stackview --format json --from 0.51s --focus parse cpu.json
    expect_equal '[32,20,12]' "$(jq -c 'select(.type == "totals") | [.seen, .reported, .filtered]' report)"
    succeed stackview --from 1s cpu.json
    expect_line report '^1\.00s +2\.00s$'
    succeed stackview -f --focus absent cpu.json
    expect_line log 'warning: no stack passed'
}

@test "a key that the recording lacks gets a list of those that it has" {
    write_json >cpu.json
    succeed stackview -o cpu.pb.gz cpu.json
    for file in cpu.json cpu.pb.gz; do
        succeed stackview --labels pid,tenant --where cgroup=/ $file
        expect_line log "warning: no event had the label 'tenant' or 'cgroup' \(there are: (thread_name, pid|pid, thread_name)\)$"
        succeed stackview --labels pid --where thread_name=two $file
        expect_empty log
    done

    echo 'main;parse 5' >bare.folded
    succeed stackview --labels pid --diff bare.folded cpu.json
    expect_line log "warning: in the base, no event had the label 'pid' \(there are none\)$"
    run_tool stackview --where pid=7 --diff bare.folded cpu.json
    expect_error 1 "nothing to compare: in the base, .*; no event had the label 'pid'"
}

@test "a range of time takes its part of a long wait" {
    { stack read one '1 4 4000000000' && totals nanoseconds 0 6; } >off.json
    succeed stackview -f --from 2 --to 2.25 off.json
    expect_report 'one;main;read 250000'
}

@test "a burst is found in a process that is always busy" {
    mapfile -t steady < <(seq -f '%.2f 0.01 1' 0 0.01 0.99; seq -f '%.2f 0.01 1' 1.2 0.01 2.99)
    mapfile -t burst < <(seq -f '%.2f 0.01 1' 1 0.01 1.19)
    { stack serve one "${steady[@]}" && stack compact one "${burst[@]}" && totals samples 0 3; } >cpu.json
    succeed stackview cpu.json
    expect_line report '^\|@+\|$'
    expect_line report '^The sharpest burst is --from 1\.00s --to 1\.20s, in compact$'
}

@test "what a recording lost stays in the accounts" {
    { stack parse one '0 0.01 3' && totals samples 0 1 1; } >cpu.json
    succeed stackview --format json cpu.json
    expect_equal '[4,3,1]' "$(jq -c 'select(.type == "totals") | [.seen, .reported, .lost]' report)"
    expect_line log 'warning: 25% .* lost'
}

@test "files as people save them give the same result as clean ones" {
    write_json >json
    printf '%s\n' 'one;main;parse 25' 'two;main;render 7' >folded
    jq . json >json.indented
    jq -s . json >json.array
    jq -Ssc . json >json.sorted
    for clean in json json.indented folded; do
        sed 's/$/\r/' $clean >$clean.crlf
        tr '\n' '\r' <$clean >$clean.cr
        printf '\xef\xbb\xbf' | cat - $clean >$clean.bom
        head -c -1 $clean >$clean.unended
        gzip -k $clean
        { echo 'profile: ready: tracing pid 185' && cat $clean && echo 'profile: 32 samples; raise it to 9'; } >$clean.stderr
    done
    stackview -o json.pb.gz json
    zcat json.pb.gz >json.pb
    for file in json* folded*; do
        succeed stackview -f "$file"
        diff folded report
        expect_empty log
    done
    stackview -f <json.gz | diff folded -
    succeed stackview -f json folded json.pb
    expect_report 'one;main;parse 75' 'two;main;render 21'
}

@test "any other file gets one line that names the cause" {
    write_json >json
    stackview --format text -o text json
    stackview -o svg --format svg json
    iconv -t UTF-16 json >wide
    gzip <json | head -c -9 >cut.gz
    head -c 100 json >cut.json
    echo '{"nodes": [], "samples": []}' >foreign
    printf 'PERFILE2\0' >perf.data
    tar cf tar json
    for case in 'text:not folded text' 'svg:not folded text' wide:UTF-16 'cut.gz:cut short' 'cut.json:cut short' \
        'foreign:not a record' perf.data:stackcollapse tar:archive 'absent:No such file'; do
        run_tool stackview "${case%%:*}"
        expect_error 1 "^stackview: ${case%%:*}: .*${case#*:}"
    done
}

@test "a damaged record is reported, and the rest goes on" {
    write_json | sed '1s/"timeline.*//; 2s/"value":7/"value":-7/' >cpu.json
    run_tool stackview -f cpu.json
    expect_status 1
    expect_report 'one;main;parse 20'
    expect_equal '1 2' "$(sed -n 's/^stackview: cpu.json: line \([0-9]*\) .*/\1/p' log | xargs)"
    write_json | head -n 1 >cpu.json
    run_tool stackview -f cpu.json
    expect_status 1
    expect_report 'one;main;parse 5'
    expect_line log 'without its totals'
}

@test "what cannot be done is refused" {
    write_json >cpu.json
    { stack read one '1 4 4000' && totals nanoseconds 0 6; } >off.json
    echo 'main 1' >folded
    run_tool stackview cpu.json off.json
    expect_error 1 'off.json: it measures something else'
    run_tool stackview --from 1 folded
    expect_error 1 'record with --timeline'
    run_tool stackview --from 3 cpu.json
    expect_error 1 'past the end.* 2\.00 s'
    run_tool stackview --diff folded --focus parse cpu.json
    expect_error 1 'nothing to compare: in the base'
    run_tool stackview --sample-type cpu cpu.json
    expect_error 1 'only a pprof file'
    for options in '--diff folded -f' '--diff folded -o x.json' '--focus (' '--from 2 --to 1' '--to 0' '--from soon'; do
        # shellcheck disable=SC2086
        run_tool stackview $options cpu.json
        expect_error 2
    done
}

@test "--diff goes by share, across formats" {
    write_json >new.json
    printf '%s\n' 'main;parse 500' 'main;render 400' 'main;gone 100' >old
    succeed stackview --diff old new.json
    grep -A 1 -m 1 CHANGE report >first
    expect_line first '^ +\+28\.1.* 78\.1% +50\.0% .* parse'
    expect_line report '^ +-10\.0.* gone'
}

@test "frames keep their kinds and modules from one format to the next" {
    jq -c . >cpu.json <<'END'
{"type": "stack", "labels": {}, "truncated": true, "value": 2, "events": 2, "frames": [
  {"name": "vfs_read", "module": "kernel", "kernel": true},
  {"name": "fill", "module": "libz.so", "inlined": true},
  {"name": "inflate", "module": "libz.so", "build_id": "abcd", "file_offset": 9},
  {"name": "Shop.pay", "module": null, "runtime": "java"},
  {"name": "load [app.py]", "module": null},
  {"name": "[app+0x10]", "module": "app", "nameless": true, "build_id": "abcdef", "file_offset": 20}]}
{"type": "totals", "unit": "samples"}
END
    stackview -o cpu.pb.gz cpu.json
    for file in cpu.json cpu.pb.gz; do
        succeed stackview -fa $file
        expect_report '[truncated];[app+0x10];load [app.py];Shop.pay;inflate;fill_[i];vfs_read_[k] 2'
        cp report folded
        succeed stackview -f --no-native $file
        expect_report '[truncated];load [app.py];Shop.pay;[kernel] 2'
        succeed stackview --format json $file
        expect_equal '["kernel","libz.so","libz.so",null,null,"app"]' "$(jq -c '.frames // empty | map(.module)' report)"
    done
    echo 'main;g [<frozen os>];h(a.py);f (a.js:3);Shop.pay_[j];-;schedule 1' >>folded
    succeed stackview --format json folded
    jq -r '.frames // empty | map("\(.name)=\(.runtime // (.kernel and true | select(.) | "kernel") // (.inlined | select(.) | "inlined") // "")") | join(",")' report >kinds
    diff kinds - <<'END'
vfs_read=kernel,fill=inlined,inflate=,Shop.pay=,load [app.py]=python,[app+0x10]=,[truncated]=
schedule=kernel,Shop.pay=jit,f (a.js:3)=javascript,h(a.py)=,g [<frozen os>]=python,main=
END
}

@test "it reads Go's own profiles, by any sample type" {
    "$FIXTURES/go/profiles-itself"
    succeed stackview -f --focus 'main\.(keep|discard)' --sample-type inuse_space heap.pb.gz
    expect_report "runtime.main;main.main;main.keep $((8 << 20))"
    succeed stackview -f --focus 'main\.(keep|discard)' --sample-type alloc_space heap.pb.gz
    expect_report "runtime.main;main.main;main.discard $((16 << 20))" "runtime.main;main.main;main.keep $((8 << 20))"
    succeed stackview -f --focus 'main\.discard' --sample-type alloc_objects --labels bytes heap.pb.gz
    expect_report "bytes=$((2 << 20));runtime.main;main.main;main.discard 8"
    stackview -o heap.json heap.pb.gz
    succeed stackview heap.json
    expect_line report '^stackview: [0-9]+ bytes of inuse_space'
    run_tool stackview --sample-type cpu heap.pb.gz
    expect_error 1 'alloc_objects, alloc_space, inuse_objects, inuse_space$'

    succeed stackview -f --no-native --where tenant=acme cpu.pb.gz
    expect_line report '^runtime\.main;main\.main;runtime/pprof\.Do;main\.spin'
    run_tool stackview --diff heap.pb.gz cpu.pb.gz
    expect_error 1 'measures cpu, and its base inuse_space'
}

@test "symbolize names the frames of JSON, raw or nameless, as a direct run does" {
    strip -o chain "$FIXTURES/chain"
    profile -q -U -F "$RATE" -f -- "$FIXTURES/chain" | sort -k 2n | tail -n 1 | cut -d ' ' -f 1 >expected
    expect_line expected ';main;.*;burn$'
    for option in --raw --no-debuginfod; do
        profile -q -U -F "$RATE" $option -o cpu.json -- ./chain
        expect_no_line cpu.json '"burn"'
        succeed symbolize -s "$FIXTURES/chain" cpu.json
        grep -Ff expected report
    done
}

@test "it counts the events of trace" {
    trace -q -U -o calls.json "$FIXTURES/spike:request" -- "$FIXTURES/spike"
    succeed stackview -f calls.json
    expect_line report ';main;serve;request 80$'
}

@test "a recording is not replaced by a view of itself" {
    write_json | tee cpu.json >other.json
    run_tool stackview --focus absent -o ./cpu.json cpu.json
    expect_error 2 'would replace a recording'
    run_tool stackview --diff cpu.json -o cpu.json --top other.json
    expect_error 2
    cmp cpu.json other.json
}

@test "a file of another kind gives no report, although some of its lines end in a number" {
    printf '%s\n' '# Event count (approx.): 319319319' '#' '# Overhead  Command' '#' '  100.00%  app' '99 main;parse' >perf.txt
    run_tool stackview perf.txt
    expect_error 1 'perf.txt: it is not folded text'
    expect_empty report
}

@test "samples that fall together by chance are no burst" {
    # Five where 1.4 are due: that happens in one tick of seventy.
    mapfile -t ticks < <(perl -e 'printf "%.2f 0.01 %d\n", $_ / 100, $_ == 50 ? 5 : 1 + ($_ % 3 == 0) for 0 .. 99')
    { stack serve one "${ticks[@]}" && totals samples 0 1; } >cpu.json
    succeed stackview cpu.json
    expect_line report '^0\.00s +1\.00s$'
    expect_no_line report burst
}

@test "it says which part of the input has no times" {
    write_json >cpu.json
    echo 'main 96' >folded
    succeed stackview cpu.json folded
    expect_line log 'warning: 75% of the input has no times, and is left out of the timeline'
    run_tool stackview --from 1 --diff folded cpu.json
    expect_error 1 'the base has no times'
}

@test "the accounts of a recording that is read again name the file of its nameless frames" {
    { stack '[app+0x10]' one '0 0.01 3' | jq -c '.frames[0] += {nameless: true, build_id: "abcdef", file_offset: 20}' &&
        totals samples 0 1; } >cpu.json
    succeed stackview -o cpu.pb.gz cpu.json
    zcat cpu.pb.gz | grep -a 'most nameless frames are in app'
}
