#!/usr/bin/env bats
# Code that changes under the tools, and code that is not where a loader would put it.

load helpers/common
load helpers/profile

# use_twins [FOLDER]: puts the fixture and its plugins here.
use_twins() {
    cp "$FIXTURES/${1-}"/lib{castor,pollux}.so "$FIXTURES/changing_code" .
}

# watch TOOL ARG...: runs it on that scene.
watch() {
    case $1 in
    profile) run_tool profile -f -U -F "$RATE" -- ./changing_code "${@:2}" ;;
    stackcount) run_tool stackcount -f -v ./changing_code:mark -- ./changing_code "${@:2}" ;;
    offcputime) run_tool offcputime -f -U -- ./changing_code "${@:2}" ;;
    esac
    expect_status 0
}

expect_no_wrong_twin() {
    expect_stack work
    expect_no_stack 'via_castor;pollux_plugin|via_pollux;castor_plugin'
}

expect_twin() {
    expect_every "via_$1;...;work" "$MAIN;...;via_$1;$1_plugin;work"
}

@test "a library that is reloaded at one path and address never gets its twin's name" {
    local ids how
    for ids in no-id same-id; do
        use_twins $ids
        for how in overwrite recreate rename; do
            watch stackcount reload $how
            expect_no_wrong_twin
            expect_equal 252 "$(counter seen)"
            expect_balanced_counters
            expect_stack 'via_castor;castor_plugin'
            expect_stack 'via_pollux;pollux_plugin'
        done
    done
}

# bats test_tags=kernel
@test "a library that is patched while it runs, under the same build id, loses its names from then on" {
    use_twins same-id
    cp libcastor.so plugin.so
    start_gated scene ./changing_code patch
    start_sampling -p $!
    open_gate scene
    finish_tool
    expect_every work '\[plugin\.so\+0x\w+\];work'
    expect_line log 'in plugin.so, it was written to while it was in use'
    expect_no_line log 'plugin.so.*(--symbols|build.id)'
}

has_closed_plugin() {
    [[ ! $(find "/proc/$TOOL_PID/fd" -lname '*/plugin.so') ]]
}

@test "a patch while it is idle is not dated by a later change to the file" {
    use_twins same-id
    cp libcastor.so plugin.so
    start_gated scene ./changing_code patch
    local target=$!
    start_sampling -p $target
    wait_until eval '! has_closed_plugin'
    dd if=libpollux.so of=plugin.so conv=notrunc status=none
    wait_until has_closed_plugin
    kill -STOP "$TOOL_PID"
    open_gate scene
    wait_for $target
    chmod go-r plugin.so
    kill -CONT "$TOOL_PID"
    finish_tool
    expect_every work '\[plugin\.so\+0x\w+\];work'
}

@test "what the kernel counts after such a patch is not given to the old name" {
    use_twins same-id
    cp libcastor.so plugin.so
    watch stackcount patch-unseen
    expect_between 0 20 "$(samples castor_plugin)"
    expect_equal 40 "$(counter seen)"
    expect_balanced_counters
}

# bats test_tags=kernel
@test "code that mremap has moved keeps its own name" {
    local where
    use_twins
    for where in after over anywhere; do
        watch profile move $where
        expect_twin castor
        expect_twin pollux
    done
}

@test "stacks that are counted in the kernel follow moved code too" {
    use_twins
    watch stackcount move after
    expect_equal '20 20' "$(samples 'via_castor;castor_plugin') $(samples 'via_pollux;pollux_plugin')"
    watch offcputime move over
    expect_twin pollux
}

@test "text that was copied to anonymous memory before the run is still its file's" {
    use_twins
    start_gated scene ./changing_code copy mmap
    expect_no_line /proc/$!/maps 'r-xp.*libcastor'
    start_sampling -p $!
    open_gate scene
    finish_tool
    expect_twin castor
}

@test "so is text that is copied during the run, by mmap, by mremap or through a memfd" {
    local how
    use_twins
    for how in mmap mremap memfd; do
        start_gated $how ./changing_code copy-and-stay $how
        start_sampling -p $!
        open_gate $how
        wait_until grep -qx 'done' $how.out
        finish_tool INT
        expect_twin castor
    done
}

@test "anonymous code where a library used to be does not get its names" {
    use_twins
    watch profile copy unloaded
    expect_every work '\[anon\+\w+\];work'
}

@test "code in a memfd that is no ELF file is generated code" {
    use_twins
    watch profile generate
    expect_every work '\[anon\+\w+\];work'
    expect_no_line log 'memfd|unavailable'
}

@test "a library that a vfork child loads does not get the names of the one that its parent had there" {
    use_twins
    watch profile vfork
    expect_no_wrong_twin
}

@test "the closing line says when files were missed for lack of descriptors" {
    use_twins
    # shellcheck disable=SC2016
    run_tool sh -c 'ulimit -n $((80 + 4 * $(nproc --all))); exec profile -f -U -F "$RATE" -- ./changing_code hoard'
    expect_status 0
    expect_line log 'ran out of file descriptors; raise .ulimit -n.'
}

# Stores the first twin in app.zip, after the other, with both on page boundaries. Prints its offset.
pack_twins() {
    python3 -c '
import mmap, zipfile
with zipfile.ZipFile("app.zip", "w") as archive:
    for name in "libpollux.so", "libcastor.so":
        member = zipfile.ZipInfo("lib/" + name)
        header_end = archive.fp.tell() + zipfile.sizeFileHeader + len(member.filename)
        member.extra = bytes(-header_end % mmap.PAGESIZE)
        archive.writestr(member, open(name, "rb").read())
print(header_end + len(member.extra))'
}

@test "a library that is mapped from the middle of a zip is unwound and named" {
    use_twins
    watch profile archive "$(pack_twins)"
    expect_twin castor
    run_tool profile -f -U -F "$RATE" --raw --save-symbols store -- ./changing_code archive "$(pack_twins)"
    mv report raw
    run_tool symbolize -s store raw
    expect_twin castor
}

@test "code in a file that is not ELF is said to be" {
    use_twins
    local offset
    offset=$(pack_twins)
    dd if=/dev/zero of=app.zip bs=1 count=4 seek="$offset" conv=notrunc status=none
    start_gated scene ./changing_code archive "$offset"
    touch -d '1 minute ago' app.zip
    start_sampling -p $!
    open_gate scene
    finish_tool
    expect_no_stack 'castor_plugin|pollux_plugin'
    expect_line log 'in app.zip, the code is not part of a sound ELF file'
}

@test "libraries and programs that run from a memfd are unwound and named" {
    use_twins no-id
    watch profile memfd "$FIXTURES/chain"
    expect_twin castor
    expect_twin pollux
    expect_every 'inner;burn' "$MAIN;$CHAIN"
}

# bats test_tags=kernel
@test "an exec by another thread than the first gives the process the new program's names" {
    use_twins
    watch profile exec "$FIXTURES/chain"
    expect_twin castor
    expect_chain_in chain
}

# wandering_files_are OPERATOR NUMBER: compares how many of them the tool has open.
wandering_files_are() {
    test "$(find "/proc/$TOOL_PID/fd" -lname '*/wandering*' | wc -l)" "$@"
}

@test "libraries that were unloaded are closed, though nothing has taken their addresses" {
    use_twins
    mkfifo scene.gate
    start_sampling -- env FIXTURE_GATE=scene.gate ./changing_code wander 200
    wait_until grep -qx ready log
    wandering_files_are -gt 0
    wait_until wandering_files_are -lt 80
}

# bats test_tags=kernel,x86
@test "stacks are whole while another tool probes nops" {
    fixture_as nops kernel_code
    start_gated nops ./nops nops
    local pid=$!
    start stackcount -p $pid './nops:*_nop' >counts 2>counts.log
    wait_until grep -q ready counts.log
    start_sampling -U -p $pid
    open_gate nops
    finish_tool
    expect_share 80 100 "$MAIN;pass_nops"
    expect_whole_stacks
    expect_no_stack '\[anon\+\w+\]'
}

# bats test_tags=x86
@test "a call to the vsyscall page keeps its callers" {
    grep -q '\[vsyscall\]' /proc/self/maps || skip "this kernel has no vsyscall page"
    sample -U -- "$FIXTURES/kernel_code" vsyscall
    expect_every '[^;]*vsyscall[^;]*' "$MAIN;ask_time;[^;]+$"
    expect_whole_stacks
}
