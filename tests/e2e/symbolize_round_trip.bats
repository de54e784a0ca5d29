#!/usr/bin/env bats
# Recorded with --raw, and named from a store when the programs are gone.

load helpers/common
load helpers/store

# count NAME FUNCTION OUTPUT ARG...
count() {
    # On arm64, Go may run a function's first instructions again after preempting it there.
    GODEBUG=asyncpreemptoff=1 succeed stackcount -o "$3" "${@:4}" "./$1:$2" -- "./$1"
}

# round_trip NAME FUNCTION UPLOADED...: the result, in `report`, is that of a direct run.
round_trip() {
    count "$1" "$2" direct.folded --symbols build --lines
    count "$1" "$2" raw.folded --symbols build --raw
    expect_no_line raw.folded 'outer|leaf'
    upload "${@:3}"
    rm -r "$1" build
    succeed symbolize --lines -s store raw.folded
    diff direct.folded report
    sed -Ei 's/ \[[^]]*\]//g' report
}

@test "a stripped C program is named from the store as in a direct run" {
    built c
    round_trip c leaf build
    expect_equal 7 "$(samples 'main;outer;middle;leaf$')"
    expect_equal 3 "$(samples 'main;leaf$')"
}

@test "so is C++, demangled" {
    built c++
    round_trip c++ _ZN6sealed4leafEi build
    expect_equal 7 "$(samples 'main;sealed::outer\(int\);middle;sealed::leaf\(int\)$')"
}

@test "so is stripped Go, with its inlined calls" {
    mkdir build
    strip -o go "$SEALED/go"
    round_trip go main.leaf --upload-gopclntab go
    expect_equal 7 "$(samples 'main.main;main.outer;main.middle;main.leaf$')"
}

@test "so is Go that is position-independent and has no section headers" {
    mkdir build
    strip -o go "$SEALED/go-pie"
    drop_section_headers go
    round_trip go main.leaf --upload-gopclntab go
    expect_equal 7 "$(samples 'main.main;main.outer;main.middle;main.leaf$')"
}

@test "so is a program with no build id, by its hash and its debug link" {
    built no-id
    objcopy --only-keep-debug build/no-id no-id.debug
    objcopy --add-gnu-debuglink no-id.debug no-id
    count no-id leaf raw.folded --raw
    expect_line raw.folded '\[no-id\+0x[0-9a-f]+@hash:[0-9a-f]{32}\] 7$'
    upload no-id no-id.debug
    expect_line report '^skipped no-id.debug .*no build id'
    rm -r no-id no-id.debug build
    succeed symbolize -s store raw.folded
    expect_equal 7 "$(samples 'main;outer;middle;leaf$')"
}

@test "a raw pprof file is named, keeps its labels, and is read by pprof before and after" {
    built c
    count c leaf direct.folded --symbols build --labels comm
    count c leaf raw.pb.gz --symbols build --raw
    upload build
    rm -r c build
    succeed symbolize -s store --labels comm raw.pb.gz
    diff direct.folded report
    succeed symbolize -s store -o named.pb.gz raw.pb.gz raw.pb.gz
    go tool pprof -traces named.pb.gz >traces 2>/dev/null
    # A stack is listed once for each CPU that it ran on.
    expect_equal 14 "$(grep -B 1 -E '^ +middle \(inline\)$' traces | awk '$2 == "leaf" { sum += $1 } END { print sum }')"
    go tool pprof -proto raw.pb.gz >rewritten.pb.gz 2>/dev/null
    succeed symbolize -s store --labels comm rewritten.pb.gz
    diff direct.folded report

    head -c 100 raw.pb.gz >cut.pb.gz
    run_tool symbolize -o named.pb.gz cut.pb.gz
    expect_error 1 'cut.pb.gz: it is cut short'
    gzip --test named.pb.gz
}

# save_symbols COMMAND...: it runs `app stay`, whose work is so brief that a tool which lags would miss the file.
save_symbols() {
    start_tool profile -f -F 999 --raw --save-symbols store -o cpu.folded -- "$@"
    wait_until grep -qx ready report
    wait_until tool_holds app
    end_command
}

@test "profile and stackbuildid record raw frames, and profile saves the symbols of a deleted program" {
    cp "$SEALED/c" app
    succeed stackbuildid -f -F 999 --raw -o ids.folded -- ./app
    save_symbols sh -c 'exec 5<app; rm app; exec /proc/self/fd/5 stay'
    expect_source "$SEALED/c" debug_info
    for recording in ids.folded cpu.folded; do
        expect_no_line $recording outer
        succeed symbolize -s store $recording
        expect_line report ';main;(outer;middle;)?leaf [0-9]+$'
    done
}

@test "offcputime names kernel frames on the spot, and its times survive pprof" {
    cp "$SEALED/c" app
    succeed offcputime --raw --save-symbols store -o waits.pb.gz -- ./app
    rm app
    succeed symbolize -o raw.folded waits.pb.gz
    expect_line raw.folded ';\[app\+0x[^;]*\];.*;schedule'
    succeed symbolize -s store waits.pb.gz
    (($(samples 'main;outer;middle;leaf;.*schedule') >= 7000))
    diff <(symbolize -s store raw.folded | sed 's/ [0-9]*$//') <(sed 's/ [0-9]*$//' report)
}

@test "trace's raw stacks are named in place" {
    cp "$SEALED/c" app
    succeed trace -U --raw --save-symbols store -o raw.txt './app:leaf "turns %d", arg1' -- ./app
    rm app
    expect_no_line raw.txt outer
    succeed symbolize --filter -s store raw.txt
    expect_equal 7 "$(grep -A 4 'turns 4000000' report | awk '/^ / { printf "%s ", $1 }' |
        grep -o 'leaf middle outer main' | wc -l)"
    diff <(grep -v '^ ' raw.txt) <(grep -v '^ ' report)
}

@test "--save-symbols reaches a program on a file system that is gone" {
    mkdir inside
    # shellcheck disable=SC2016
    save_symbols unshare --mount \
        sh -c 'mount -t tmpfs none inside && cp "$0" inside/app && exec inside/app stay' "$SEALED/c++"
    [[ ! -e inside/app ]]
    succeed symbolize -s store cpu.folded
    expect_line report ';main;sealed::outer'
}

@test "--save-symbols refuses a place that cannot be a store, before the command starts" {
    touch file
    run_tool profile --save-symbols file -- touch started
    expect_error 1 'cannot make a symbol store in file'
    [[ ! -e started ]]
}
