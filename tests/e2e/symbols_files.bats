#!/usr/bin/env bats
# Finding the files that hold symbols: --symbols, folders, debug links, and files that change under us.

# The lists of kinds are split on purpose.
# shellcheck disable=SC2086

load helpers/common
load helpers/profile
load helpers/apps

@test "debug files name stripped programs, however they were linked" {
    stripped $LAYOUTS $ID_SIZES
    sample -s "$(files_of debug $LAYOUTS $ID_SIZES)" -- "${RUN_EACH[@]}" $LAYOUTS $ID_SIZES
    expect_named $LAYOUTS $ID_SIZES
    expect_no_warning
}

@test "--symbols takes programs and debug files, in lists with spaces and repeatedly" {
    stripped pie lld gold no-pie
    sample -s "$APPS/pie.full, $APPS/lld.eu-debug," --symbols "$APPS/gold.debug" -- \
        "${RUN_EACH[@]}" pie lld gold no-pie
    expect_named pie lld gold
    expect_nameless no-pie
    expect_no_warning
}

@test "a file is matched by build id, and one of the same name is shown with both ids" {
    stripped pie
    mkdir old
    cp "$APPS/id-16.full" old/pie
    sample -s old/pie -- ./pie
    expect_nameless pie
    expect_line log "warning: old/pie .*$(build_id id-16).* matched nothing.* pie .*$(build_id pie)"
}

@test "the closing line names the file with the most nameless samples, and its build id" {
    stripped pie no-pie
    sample -- "${RUN_EACH[@]}" no-pie pie pie pie
    expect_line log "most nameless frames are in pie \(build id $(build_id pie)\).*--symbols"
}

# by_id KIND PREFIX: installs the debug file as in gdb's .build-id tree.
by_id() {
    local id
    id=$(build_id "$1")
    install -D "$APPS/$1.debug" "$2/${id:0:2}/${id:2}.debug"
}

@test "a folder may be flat, a .build-id tree, or laid out as by debuginfod" {
    stripped pie no-pie lld gold id-8
    install -D "$APPS/pie.debug" flat/below/anything
    echo 'not ELF' >flat/README
    mkfifo flat/fifo
    ln -s . flat/loop
    by_id no-pie tree/.build-id
    by_id id-8 itself/.build-id
    install -D "$APPS/lld.debug" "server/buildid/$(build_id lld)/debuginfo"
    install -D "$APPS/gold.full" "cache/$(build_id gold)/executable"
    sample -s flat,tree,itself/.build-id/,server,cache -- "${RUN_EACH[@]}" pie no-pie lld gold id-8
    expect_named pie no-pie lld gold id-8
    expect_no_warning
}

@test "a folder may be an unpacked package, with its .build-id tree further down" {
    stripped pie
    by_id pie package/usr/lib/debug/.build-id
    sample -s package -- ./pie
    expect_named pie
    expect_no_warning
}

@test "a folder in which nothing matched gets a warning, and a misfiled file gives no names" {
    stripped pie
    mkdir empty
    install -D "$APPS/id-16.debug" "misfiled/buildid/$(build_id pie)/debuginfo"
    sample -s empty,misfiled -- ./pie
    expect_nameless pie
    expect_line log 'warning: nothing in empty matched'
    expect_line log 'warning: nothing in misfiled matched'
}

@test "a bare name is looked for in this folder, and then on PATH" {
    stripped pie lld
    install -D "$APPS/pie.full" bin/on-path
    install -D "$APPS/gold.full" bin/both
    cp "$APPS/lld.full" both
    PATH=$PWD/bin:$PATH sample -s on-path,both -- "${RUN_EACH[@]}" pie lld
    expect_named pie lld
    expect_no_warning
}

@test "a bare name is looked for in the loader's cache" {
    local libm
    libm=$(ldconfig -p | awk '/libm\.so\.6 \(libc6,(x86-64|AArch64)/ { print $NF; exit }')
    sample -s libc.so.6,libm.so.6 -- "$APPS/pie.full"
    expect_line log "warning: $libm .*matched nothing"
    expect_no_line log 'warning: .*libc\.so'
}

# expect_refused PATH REGEX
expect_refused() {
    run_tool profile -s "$APPS/pie.debug,$1" -- touch started
    expect_error 1 --symbols "$1" "$2"
    [[ ! -e started ]]
}

@test "a path that is missing or not ELF is an error, before the command starts" {
    echo 'some text' >text
    touch empty
    mkfifo fifo
    ln -s nowhere dangling
    head -c 40 "$APPS/pie.full" >stump
    expect_refused ./missing 'No such file'
    expect_refused no-such-name "loader's cache or on PATH"
    expect_refused ./dangling 'No such file'
    expect_refused text 'not an ELF'
    expect_refused empty 'not an ELF'
    expect_refused stump ELF
    expect_refused fifo 'not a regular file'
}

@test "a file or folder that cannot be read is an error" {
    local path
    install -m 0 "$APPS/pie.debug" file
    mkdir -m 0 folder .build-id
    for path in file folder .build-id; do
        run_tool setpriv --bounding-set -dac_override,-dac_read_search profile -s $path -- true
        expect_error 1 "$path: Permission denied"
    done
}

@test "an empty list is a wrong command line" {
    run_tool profile -s ' , ' -- true
    expect_error 2 --symbols
}

@test "a file with no build id gets a warning before the run, even with -q, and names nothing else" {
    stripped no-id
    sample -q -s "$APPS/no-id.debug" -- sh -c 'echo started >&2; ./no-id'
    expect_nameless no-id
    head -n 1 log >first
    expect_line first 'warning: .*no-id.debug has no build id'
    sample -- ./no-id
    expect_line log 'most nameless frames are in no-id .*--build-id'
}

@test "a file that is cut short gets a warning" {
    stripped pie
    head -c -100 "$APPS/pie.debug" >partial
    sample -s partial -- ./pie
    expect_line log 'warning: partial is cut short'
}

@test "a damaged symbol table costs only that source" {
    local offset
    stripped pie
    cp "$APPS/pie.debug" damaged
    offset=$(readelf -SW damaged 2>/dev/null | sed -n 's/.* SYMTAB  *[0-9a-f]* \([0-9a-f]*\) .*/\1/p')
    perl -e 'print "\xff" x 1200' | dd of=damaged bs=1200 seek=$((0x$offset)) oflag=seek_bytes conv=notrunc status=none
    sample -s damaged -- ./pie
    expect_named pie
}

@test "programs that share a build id keep their own names" {
    cp "$APPS/original.full" original
    cp "$APPS/twin.full" twin
    sample -s original,twin -- "${RUN_EACH[@]}" original twin
    expect_named original
    expect_mostly twin "$OTHER_CHAIN"
    expect_no_warning
}

@test "a program with the same build id and other code lends no names" {
    stripped original
    sample -s "$(files_of full twin far-twin)$APPS/stranger.debug" -- ./original
    expect_nameless original
    expect_line log 'warning: .*/twin.full .*other code'
    expect_line log 'warning: .*/far-twin.full .*other code'
    expect_line log 'warning: .*/stranger.debug .*other code'
}

@test "of two debug files that fit equally well and disagree, neither is used" {
    stripped original
    sample -s "$(files_of debug twin original)" -- ./original
    expect_nameless original
    expect_line log 'warning: .*/twin.debug .*supply one'
    expect_line log 'warning: .*/original.debug .*supply one'
}

@test "a debug file is not used if the program's own symbols contradict it" {
    cp "$APPS/original.full" original
    sample -s "$APPS/twin.debug" -- ./original
    expect_named original
    expect_line log 'warning: .*/twin.debug .*other code'
}

@test "several forms of one program do not count as a disagreement" {
    stripped pie
    strip --discard-all --strip-symbol outer -o fewer "$APPS/pie.debug"
    sample -s "$APPS/pie.debug,fewer,$APPS/pie.eu-debug,$APPS/pie.stripped,$APPS/pie.full" -- ./pie
    expect_named pie
    expect_no_warning
}

# linked PROGRAM DEBUG_FILE: makes a stripped program with no build id, and the debug file that it links to.
linked() {
    install -D "$APPS/no-id.debug" "$2"
    objcopy --add-gnu-debuglink="$2" "$APPS/no-id.stripped" "$1"
}

@test "a debug link is followed if the checksum is right" {
    linked beside beside.debug
    linked hidden .debug/hidden.debug
    linked stale stale.debug
    echo >>stale.debug
    sample -- "${RUN_EACH[@]}" beside hidden stale
    expect_named beside hidden
    expect_nameless stale
}

@test "the debug link of a supplied program is followed" {
    stripped pie
    install -D "$APPS/pie.debug" release/symbols
    objcopy --add-gnu-debuglink=release/symbols pie release/program
    sample -s release/program -- ./pie
    expect_named pie
}

# The target sees the folder `its` as /usr/lib/debug, and the tool sees `ours`. A namespace's mounts go with
# its last process, so one stays.
sample_with_two_debug_folders() {
    mount --bind ours /usr/lib/debug
    start_gated keeper unshare --mount sh -c "mount --bind its /usr/lib/debug && exec '$FIXTURES/chain' 0"
    run_tool profile -f -F 999 -- \
        nsenter --target $! --mount --wd sh -c './inside; ./outside; ./stale; ./pie; ./lld'
    open_gate keeper
    expect_status 0
}

@test "debug files are found in the target's root and in ours, by link and by build id" {
    linked inside "its$PWD/inside.debug"
    linked outside "ours$PWD/outside.debug"
    linked stale "its$PWD/stale.debug"
    echo >>"its$PWD/stale.debug"
    stripped pie lld
    by_id pie its/.build-id
    by_id lld ours/.build-id
    in_mount_namespace sample_with_two_debug_folders
    expect_named inside outside pie lld
    expect_nameless stale
}

# bats test_tags=kernel
@test "a link inside a target's root does not lead out of it" {
    mkdir root
    cp "$APPS/static.stripped" root/inside
    cp "$APPS/static.stripped" root/escapes
    cp "$APPS/static.debug" root/real.debug
    cp "$APPS/static.debug" outside.debug
    ln -s /real.debug root/inside.debug
    ln -s "$PWD/outside.debug" root/escapes.debug
    cp outside.debug inside.debug
    cp outside.debug escapes.debug
    objcopy --add-gnu-debuglink=inside.debug root/inside
    objcopy --add-gnu-debuglink=escapes.debug root/escapes
    sample -- sh -c 'chroot root /inside; chroot root /escapes'
    expect_named inside
    expect_nameless escapes
}

# Starts ./NAME for each name, from original.full, and sets PIDS.
start_originals() {
    local name
    PIDS=
    for name; do
        cp "$APPS/original.full" "$name"
        start_gated "$name" "./$name"
        PIDS+=$!,
    done
}

change_the_programs() {
    rm deleted
    cp "$APPS/twin.full" new
    mv new replaced
    touch touched
}

@test "programs deleted, replaced or touched before the run keep their names" {
    start_originals deleted replaced touched
    change_the_programs
    start_sampling -p "${PIDS%,}"
    open_gate deleted replaced touched
    finish_tool
    expect_named deleted replaced touched
}

@test "programs deleted, replaced or touched during the run keep their names" {
    start_originals deleted replaced touched
    start_sampling -p "${PIDS%,}"
    change_the_programs
    open_gate deleted replaced touched
    finish_tool
    expect_named deleted replaced touched
}

# sample_held 'NAME...' COMMAND...: it runs those programs in turn. Each waits at its gate until the tool has its
# file open, since one that lags could not get that afterwards.
sample_held() {
    local name gate
    mkfifo app.gate
    exec {gate}<>app.gate
    FIXTURE_GATE=$PWD/app.gate start_sampling -- "${@:2}"
    for name in $1; do
        wait_until tool_holds "$name"
        echo >&"$gate"
    done
    finish_tool
}

# bats test_tags=kernel
@test "a program overwritten in place by one with the same build id keeps its names" {
    cp "$APPS/original.full" app
    sample_held app sh -c "./app; cat '$APPS/twin.full' >app"
    expect_named app
    expect_no_stack 'other_\w+'
}

@test "one too large to keep a copy of loses its names, and gets no others" {
    cp "$APPS/original.full" app
    truncate --size 8M app
    sample -- sh -c "./app; dd if='$APPS/twin.full' of=app conv=notrunc status=none"
    expect_stack ^app
    expect_no_stack 'other_\w+'
}

@test "one too large to keep a copy of can still be touched" {
    cp "$APPS/original.full" app
    truncate --size 8M app
    sample_held app sh -c './app; touch app'
    expect_named app
}

@test "a program in another mount namespace is not named from our file at its path" {
    cp "$APPS/twin.full" app
    cp "$APPS/original.full" its
    start_gated app unshare --mount sh -c 'mount --bind its app && exec ./app'
    start_sampling -p $!
    open_gate app
    finish_tool
    expect_named app
}

@test "programs on overlayfs keep their names, with a build id or without, also once hidden" {
    mkdir layers merged
    sample_held 'below no-id above' unshare --mount sh -ec "
        mount -t tmpfs tmpfs layers
        mkdir lower layers/upper layers/work
        cp '$APPS/original.full' lower/below
        cp '$APPS/no-id.full' lower/no-id
        mount -t overlay overlay -o lowerdir=lower,upperdir=layers/upper,workdir=layers/work merged
        cp '$APPS/no-id.full' merged/above
        merged/below; merged/no-id; merged/above
        cp --remove-destination '$APPS/twin.full' merged/below"
    expect_named below no-id above
}
