#!/usr/bin/env bats
# symupload, with a folder for its store.

load helpers/common
load helpers/store

@test "format 1 of the store has this layout and this metadata" {
    id=00112233445566778899aabbccddeeff00112233
    upload --whole "$SEALED/fixed"
    diff <(find store -type f | sort) - <<END
store/buildid/$id/debuginfo
store/buildid/$id/executable
store/buildid/$id/metadata.json
END
    jq -c . <<END | diff - store/buildid/$id/metadata.json
{"format": 1, "gnu_build_id": "$id", "go_build_id": null, "file_hash": "$(content_hash "$SEALED/fixed")",
 "architecture": "$HOSTTYPE", "file_name": "fixed", "symbol_source": "debug_info", "has_executable": true}
END
    cmp "$SEALED/fixed" store/buildid/$id/executable
}

@test "an entry of a later format is left alone, and a damaged one is mended" {
    upload "$SEALED/c"
    entry=$(entry "$SEALED/c")
    truncate --size 1000 "$entry/debuginfo"
    upload "$SEALED/c"
    expect_store_names "$SEALED/c" leaf
    echo '{"form' >"$entry/metadata.json"
    upload "$SEALED/c"
    expect_source "$SEALED/c" debug_info
    echo '{"format": 2}' >"$entry/metadata.json"
    run_tool symupload --to store --whole "$SEALED/c"
    expect_status 1
    expect_line log 'has format 2.*upgrade'
    [[ ! -e $entry/executable ]]
}

@test "no code or data is published, and the load segments are the original's" {
    built c c++ no-id go go-pie
    cp c c-bare
    cp go-pie go-bare
    drop_section_headers c-bare
    drop_section_headers go-bare
    for file in build/* c go go-pie c-bare go-bare; do
        rm -rf store
        expect_between 3 99 "$(grep -ao SECRET "$file" | wc -l)"
        upload --upload-gopclntab --upload-dynamic-symbols "$file"
        expect_line report '^uploaded'
        readelf --wide --sections --segments store/buildid/*/debuginfo >headers
        objcopy --decompress-debug-sections store/buildid/*/debuginfo plain 2>/dev/null || touch plain
        expect_equal 0 "$(cat store/buildid/*/* plain | grep -ac SECRET)"
        expect_no_line <(grep -v gopclntab headers) 'PROGBITS .* W?AX? '
        diff <(readelf --wide --segments "$file" | grep LOAD) <(grep LOAD headers)
    done
}

@test "of a stripped Go program's constants, only inlined calls are published" {
    strip -o go "$SEALED/go"
    upload --upload-gopclntab go
    # Go keeps the functions' other data, such as maps of pointers, between the calls.
    objcopy --dump-section .wholestack.go=calls store/buildid/*/debuginfo copy 2>/dev/null
    objcopy --dump-section .rodata=constants go copy
    perl -0777 -e 'open $_, "<", $_ for qw(calls constants); my ($calls, $constants) = (<calls>, <constants>);
        my $start = unpack("x16 Q", $calls) - hex shift;
        substr($calls, 0, 24) = "";
        my $original = substr $constants, $start, length $calls;
        exit !(length $calls && $calls ne $original && ($calls & $original) eq $calls)' \
        "$(readelf --wide --sections go | sed -n 's/.* \.rodata *PROGBITS *\([0-9a-f]*\).*/\1/p')"
}

@test "a better source replaces a worse one, and an equal or worse one is skipped" {
    built c
    strip --strip-debug -o with-table build/c
    upload c
    expect_line report '^skipped c .*--upload-dynamic-symbols'
    expect_equal '' "$(ls store/buildid)"
    upload --upload-dynamic-symbols c
    expect_source c dynamic_symbol_table
    expect_store_names build/c leaf
    upload --whole with-table
    expect_line report 'symbol_table, in place of dynamic_symbol_table$'
    upload build/c
    expect_source c debug_info
    cmp with-table "$(entry c)/executable"
    jq -e .has_executable "$(entry c)/metadata.json"

    stat -c '%i %n' "$(entry c)"/* >before
    for file in build/c with-table; do
        upload $file
        expect_line report '^skipped .*the store has debug_info$'
    done
    stat -c '%i %n' "$(entry c)"/* | diff before -
}

@test "a Go table needs its flag, ranks between symbols and DWARF, and is stored by the Go id" {
    built go
    strip --strip-debug -o with-table build/go
    upload -q go
    expect_line log 'skipped go .*--upload-gopclntab'
    for step in 'symbol_table with-table' 'gopclntab --upload-gopclntab go' 'debug_info build/go'; do
        read -ra words <<<"$step"
        upload "${words[@]:1}"
        expect_equal "${words[0]} $(go tool buildid go)" \
            "$(jq -r '.symbol_source + " " + .go_build_id' store/buildid/*/metadata.json)"
    done
}

@test "separate debug files are found: by link, in the folder, with -s, and alone" {
    built c
    mkdir split linked
    objcopy --only-keep-debug build/c split/a.debug
    cp c split/z
    cp split/a.debug linked/
    objcopy --add-gnu-debuglink linked/a.debug c linked/c
    for arguments in linked/c split '-s split/a.debug c' split/a.debug; do
        rm -rf store
        read -ra words <<<"$arguments"
        upload "${words[@]}"
        expect_line log ' 1 uploaded, 0 skipped'
        expect_source c debug_info
        expect_store_names build/c leaf
    done
    expect_equal null "$(jq .file_hash "$(entry c)/metadata.json")"
}

@test "compressed DWARF, dwz's shared file and a long build id all survive" {
    for file in "$FIXTURES"/dwarf/shapes-{dwz,zlib,zstd} "$SEALED/long"; do
        rm -rf store
        upload "$file"
        strip -o stripped "$file"
        objdump -d "$file" | sed -n 's/^ *\([0-9a-f]*\):.*\t\(call\|bl\)\b.*/\1/p' >addresses
        symbolize -e "$file" <addresses >expected
        expect_line expected 'innermost|middle'
        symbolize -s store -e stripped <addresses | diff expected -
    done
    cp "$FIXTURES/dwarf/shapes-dwz" .
    run_tool symupload --to store shapes-dwz
    expect_status 1
    expect_line log 'shapes.alt, which was not found'
}

@test "a program with no section headers is named from its dynamic symbols" {
    built c
    drop_section_headers c
    upload --upload-dynamic-symbols c
    expect_store_names build/c outer
}

@test "-p publishes all that a process has mapped, a deleted program too" {
    cp "$SEALED/c" app
    start ./app stay >app.out
    pid=$!
    wait_until grep -q ready app.out
    rm app
    upload -p $pid
    expect_store_names "$SEALED/c" leaf
    expect_equal app "$(jq -r .file_name "$(entry "$SEALED/c")/metadata.json")"
    expect_source "$(awk '/libc\.so/ { print $6; exit }' /proc/$pid/maps)" debug_info

    cp "$BIN/symupload" .
    chmod a+rx .
    run_tool "${AS_NOBODY[@]}" ./symupload --dry-run --to store -p $pid
    expect_status 1
    expect_line log "process $pid.*run as root"
}

@test "-p finds code in a memfd, in an archive and in anonymous memory, and passes over the kernel's pages" {
    cp "$FIXTURES"/lib{castor,pollux}.so "$FIXTURES/changing_code" .
    start_gated memfd ./changing_code memfd "$FIXTURES/chain"
    upload -p $!
    expect_source "$FIXTURES/chain" debug_info

    start_gated copy ./changing_code copy memfd
    upload -p $!
    expect_source libcastor.so debug_info

    { head -c 64K /dev/zero; cat libpollux.so; } >app.zip
    start_gated archive ./changing_code archive 65536
    upload -p $!
    expect_source libpollux.so debug_info
    expect_no_line report 'vsyscall|uprobes|sigpage'
}

@test "--dry-run changes nothing, and only a terminal sees progress" {
    upload --dry-run "$SEALED/c"
    expect_line report '^would upload .*debug_info$'
    expect_no_line log reading
    [[ ! -e store ]]
    TERM=xterm succeed script -qec "symupload --to store ${SEALED@Q}/c" /dev/null
    expect_line report 'reading c'
}

@test "each bad file is named, and does not stop the others" {
    built c
    echo text | tee build/notes >notes
    head -c 9000 "$SEALED/c++" >short
    mkfifo pipe build/pipe
    ln -s . build/loop
    ln -s nowhere build/dangling
    as -o part.o /dev/null
    ld -r --build-id -o module.ko "$FIXTURES/dwarf/fixture.o"
    run_tool symupload --to store missing notes short pipe part.o module.ko build
    expect_status 1
    expect_equal 'missing notes short pipe part.o module.ko' "$(sed -n 's/^symupload: \([a-z.]*\): .*/\1/p' log | xargs)"
    expect_line log '1 uploaded, 0 skipped, 6 failed'
    expect_source c debug_info
}

@test "a folder with no program in it is an error, and so is a store that cannot be" {
    mkdir empty
    run_tool symupload --to store empty
    expect_status 1
    expect_line log 'found no program'
    run_tool symupload --to "$SEALED/c" "$SEALED/c"
    expect_error 1 'cannot make a symbol store'
    run_tool symupload --to s3://bucket "$SEALED/c"
    expect_error 2 'directory, or a URL'
}

@test "an upload that is killed at any step leaves the old entry or the new one" {
    built c
    for step in flock:1 sendfile:1 fsync:1 fsync:2 linkat:1 renameat2:1 unlinkat:1; do
        rm -rf store
        upload --whole c
        run_tool strace -o /dev/null -e "inject=${step%:*}:signal=KILL:when=${step#*:}" symupload --to store build/c
        expect_status 137
        if [[ $step == unlinkat:1 ]]; then source=debug_info; else source=dynamic_symbol_table; fi
        expect_source c $source
        expect_equal $source "$(readelf -S "$(entry c)/debuginfo" | grep -o debug_info || echo dynamic_symbol_table)"
        cmp c "$(entry c)/executable"
        upload "$SEALED/fixed"
        expect_equal 5 "$(find store -type f | wc -l)"
    done
}

@test "a full disk leaves no entry" {
    upload_to_small_disk() {
        mkdir store
        mount -t tmpfs -o size=64k none store
        run_tool symupload --to store "$SEALED/go" "$SEALED/c"
        expect_status 1
        expect_line log 'go: cannot write to store: No space'
        expect_equal 2 "$(find store -type f | wc -l)"
    }
    in_mount_namespace upload_to_small_disk
}

@test "of concurrent uploads, the best wins" {
    built c
    strip --strip-debug -o with-table build/c
    for _ in 1 2 3; do
        rm -rf store
        pids=()
        for file in c with-table build/c c with-table build/c c with-table; do
            start symupload -q --to store --upload-dynamic-symbols $file
            pids+=($!)
        done
        for pid in "${pids[@]}"; do
            wait_for "$pid"
        done
        expect_source c debug_info
        readelf -S "$(entry c)/debuginfo" | grep -q debug_info
        expect_equal 2 "$(find store -type f | wc -l)"
    done
}
