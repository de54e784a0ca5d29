#!/usr/bin/env bats
# symbolize, on recordings that are written by hand.

load helpers/common
load helpers/store

# name TEXT ARG...: TEXT is for printf's %b.
name() {
    printf %b "$1" >input
    run_tool symbolize "${@:2}" input
}

expect_report() {
    diff <(printf '%s\n' "$@") report
}

@test "format 1 of raw frames is read, with each kind of key" {
    printf '%s\n' '.globl _start' '_start: .fill 16' '.size _start, 16' '.type _start, @function' \
        'second: .fill 16' '.size second, 16' '.type second, @function' >code.s
    printf '%s\n' '.section .note.go.buildid, "a", @note' '.long 4, 8, 4' '.ascii "Go\0\0ab/c_d-e"' >go.s
    as -o code.o code.s
    as -o go.o go.s
    ld -z separate-code -z max-page-size=4096 --build-id=0x0123456789abcdef0123456789abcdef01234567 -o by-gnu code.o
    ld -z separate-code -z max-page-size=4096 -o by-go code.o go.o
    ld -z separate-code -z max-page-size=4096 -o by-hash code.o
    hash=$(content_hash by-hash)
    upload by-gnu by-go by-hash
    diff <(ls store/buildid) <(printf '%s\n' 0123456789abcdef0123456789abcdef01234567 "$hash" \
        "$(printf ab/c_d-e | sha256sum | cut -c -40)" | sort)

    cat >input <<END
a;[any name+0x100f@0123456789abcdef0123456789abcdef01234567];[c++@1+0x1010@0123456789ABCDEF0123456789abcdef01234567];do_syscall_64 5
b;[app+0x1000@go:ab/c_d-e];[app+0x101f@go:ab/c_d-e] 6
c;[truncated];[app+0x1000@hash:$hash];[anon+0x7f00] 7
END
    succeed symbolize -s store input
    expect_report 'a;_start;second;do_syscall_64 5' 'b;_start;second 6' 'c;[truncated];_start;[anon+0x7f00] 7'
}

@test "lines that have become equal are merged, across files and stdin" {
    echo "app;$(raw_frame "$SEALED/c" main) 2" >first
    printf 'app;main 3\napp;[c+0x%x@%s] 4\n' $(($(symbol_offset "$SEALED/c" main) + 1)) "$(id_of "$SEALED/c")" |
        symbolize -s "$SEALED/c" first - >report
    expect_report 'app;main 9'
}

@test "what cannot be named is listed, and stays raw for a later pass, through pprof too" {
    other=$(raw_frame "$SEALED/fixed" leaf)
    name "$(raw_frame "$SEALED/c" main);$other 2\n" -s "$SEALED/c"
    expect_status 0
    expect_report "main;$other 2"
    expect_line log "missing symbols for fixed \(build id $(id_of "$SEALED/fixed")\)"
    succeed symbolize -s "$SEALED/c" -o half.pb.gz input
    succeed symbolize -s "$SEALED/fixed" half.pb.gz
    expect_report 'main;leaf 2'
    expect_empty log
}

@test "it writes text and JSON, and selects by labels" {
    frame=$(raw_frame "$SEALED/c" leaf)
    name "route=/a;$frame 2\nroute=/b;$frame 3\n" -s "$SEALED/c" --format json --where route=/b
    expect_status 0
    jq -es 'map(select(.labels.route)) | length == 1 and (tostring | test("\"/b\"") and test("\"leaf\""))' report
    succeed symbolize -s "$SEALED/c" --format text input
    expect_line report '^ +leaf\+0x0 \[c\]$'
}

@test "folded text is taken as people pass it around" {
    line="app;$(raw_frame "$SEALED/c" leaf)"
    bom='\xef\xbb\xbf'
    name "$bom$line 1\r\n\r\n\n$line\t2  \t\n$bom$line 4$bom$line 8\r$line 16" -s "$SEALED/c"
    expect_status 0
    expect_report 'app;leaf 31'
    expect_empty log
}

@test "other tools' lines are kept as they are" {
    printf '%s\n' 'java;Ljava/lang/Thread;::run_[j];read_[k] 3' 'main (a b.py:3);f (é.py:4) 2' 'a;puts@plt 1.25' \
        'before;after 10 20' 'idle 0' 'x;[unknown];;y 1' >input
    succeed symbolize input
    diff <(sort input) <(sort report)
}

@test "a bad line or file is reported, and the rest goes on" {
    frame=$(raw_frame "$SEALED/c" leaf)
    name "a 1\nno count\n\nb -3\nc 99999999999999999999\n$frame 5app;b 2\n$frame 2\n" -s "$SEALED/c" missing .
    expect_status 1
    expect_report 'a 1' 'leaf 2'
    expect_equal '2 4 5 6' "$(sed -n 's/^symbolize: input: line \([0-9]*\) .*/\1/p' log | xargs)"
    expect_line log '^symbolize: missing: No such file'
    expect_line log '^symbolize: \.: .*directory'
}

@test "a file of another kind does not flood the terminal, and a sum does not wrap" {
    run_tool symbolize "$SEALED/go"
    expect_status 1
    expect_between 1 25 "$(wc -l <log)"
    name 'a 9223372036854775807\na 9223372036854775807\na 3\n'
    expect_status 1
    expect_line log 'add up to more than'
}

@test "it needs no root" {
    upload "$SEALED/c"
    cp "$BIN/symbolize" .
    echo "$(raw_frame "$SEALED/c" leaf) 1" >input
    chmod -R a+rX .
    succeed "${AS_NOBODY[@]}" ./symbolize -s store input
    expect_report 'leaf 1'
}

@test "-e answers as addr2line does, from a stripped program and the store" {
    built c
    upload build
    addresses=("$(symbol_address build/c leaf)" "$(printf %x $(($(return_address build/c outer leaf) - 1)))" 0x1)
    addr2line -fiC -e build/c "${addresses[@]}" | sed 's/ (discriminator.*//' >expected
    expect_line expected '^middle$'
    succeed symbolize -s store -e c "${addresses[@]}"
    diff expected report
    printf '%s\r\n' "${addresses[@]}" | symbolize -e build/c | diff expected -
    run_tool symbolize -e build/c leaf
    expect_status 1
    expect_report '??' '??:0'
}

@test "--filter names the frames in any text, and leaves the rest" {
    printf '[a+b] in %s, [%s] and [x+0x1@abcd]\r\n\xff' "$(raw_frame "$SEALED/c" leaf)" \
        "$(raw_frame "$SEALED/c" main)" >input
    succeed symbolize --filter -s "$SEALED/c" input
    cmp report <(printf '[a+b] in leaf, [main] and [x+0x1@abcd]\r\n\xff')
    expect_line log 'missing symbols for x \(build id abcd\)'
}

@test "a pprof file is read uncompressed too, and each wrong kind of file is called what it is" {
    name "$(raw_frame "$SEALED/c" main);$(raw_frame "$SEALED/c" leaf) 2\n" -o raw.pb.gz
    zcat raw.pb.gz >raw.pb
    succeed symbolize -s "$SEALED/c" raw.pb
    expect_report 'main;leaf 2'

    head -c -3 raw.pb >cut.pb
    iconv -t UTF-16 input >wide
    run_tool symbolize cut.pb wide
    expect_status 1
    expect_line log 'cut.pb: it is damaged, or is no pprof profile$'
    expect_line log 'wide: it is UTF-16'
    expect_equal 2 "$(wc -l <log)"
}

@test "a library whose only callers are frames that a signal interrupted keeps its names" {
    echo 'int leaf(int n) { return n * n + 1; }' | gcc -shared -Wl,--build-id -xc -o libleaf.so -
    local interrupted trampoline='[libc.so.6+0x1000@0123456789abcdef]' input
    interrupted="[libleaf.so+$(printf %#x $(($(symbol_offset libleaf.so leaf) + 4)))@$(id_of libleaf.so)]"

    echo "app;$interrupted;$trampoline 1" >folded
    printf '    %s\n' "$trampoline" "$interrupted" >lines
    for input in folded '--filter folded' '--filter lines'; do
        # shellcheck disable=SC2086
        succeed symbolize -s libleaf.so $input
        expect_line report '[; ]leaf'
        expect_no_line log 'not used'
    done
}

@test "the tools that only read files need no libbpf" {
    readelf --dynamic "$BIN/symbolize" "$BIN/symupload" >needed
    expect_line needed 'NEEDED.*libelf'
    expect_no_line needed libbpf
}
