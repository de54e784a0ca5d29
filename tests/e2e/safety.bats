#!/usr/bin/env bats
# What the tools keep to themselves: a target's stack, their own settings, and root's power to write anywhere.
# shellcheck disable=SC2034,SC2153 # helpers/together.bash has the other end of these variables

load helpers/common
load helpers/together

export SECRET=Zq7xK2vW

# expect_no_secret FILE...: neither as text, nor as a number.
expect_no_secret() {
    local number found
    number=$(perl -e 'printf "%x", unpack "Q", pack "a8", shift' "$SECRET")
    # A frame's address may have been moved back into its call.
    found=$(grep -rlaiF -e "$SECRET" -e "${number: -12:10}" "$@" || true)
    [[ -z $found ]] || fail "the secret is in: $found"
}

expect_secret_kept() {
    expect_work 30 'secret;plain'
    expect_stack overwritten
    expect_no_secret .
}

@test "no word of a stack is written, even one that stands in for a return address" {
    EXTRA_FLAGS=([profile]='--save-symbols store')
    LAUNCHER=(env TMPDIR=.)
    start_medley
    start_tools -p "$MEDLEY"
    tell "secret 30"
    finish_tools
    for_each_tool expect_secret_kept
}

@test "nor is it in the other formats, in raw frames, or when the kernel follows frame pointers" {
    local flags
    for flags in '--format json -A' '--raw -A' '--unwind fp -A'; do
        # shellcheck disable=SC2086
        run_tool profile -F 999 $flags -- "$FIXTURES/medley" "secret 1"
        expect_status 0
        expect_line report 'overwritten|medley\+0x'
        expect_no_secret report log
    done
    run_tool profile -F 999 -o out.pb.gz -- "$FIXTURES/medley" "secret 1"
    gunzip out.pb.gz
    expect_line out.pb overwritten
    expect_no_secret out.pb log
}

# bats test_tags=kernel
@test "nor by stackbuildid, which knows no mappings, if the word could be an address" {
    SECRET=Zq7xK2
    run_tool stackbuildid -f -F 999 -s "$FIXTURES/medley" -- "$FIXTURES/medley" "secret 1"
    expect_stack overwritten
    expect_no_secret report log
}

# bats test_tags=guest
@test "a tool that crashes dumps no core, whereas its command may" {
    set_sysctl kernel.core_pattern "$PWD/core.%e"
    ulimit -c unlimited
    # shellcheck disable=SC2016
    run_tool profile -- sh -c 'kill -SEGV $PPID $$'
    expect_status 139
    wait_until test -s core.sh
    expect_equal core.sh "$(echo core.*)"
}

# Everything that a process passes to its children, and a tracer might change.
# shellcheck disable=SC2016
INSPECT='
    grep -E "^(Sig(Blk|Ign)|Cap|Umask|NoNewPrivs|Seccomp|Cpus_allowed|THP)" /proc/self/status
    cat /proc/self/{limits,personality,oom_score_adj,timerslack_ns,coredump_filter}
    cut -d " " -f 18,19,40,41 /proc/self/stat
    ionice; pwd; env | grep -v "^_=" | sort; ls /proc/self/fd'

# Settings of the caller's own, which must get through.
MOST_CORE=$(prlimit --core --raw --noheadings --output HARD) # sudo makes it 0
PECULIAR=(nice -n 3 chrt --batch 0 prlimit --nofile=200: --core="$MOST_CORE": --memlock=4194304:
    env --ignore-signal=USR2 --ignore-signal=CHLD --block-signal=USR1)

@test "a command has the descriptors, signals, scheduling and limits that it would have without the tool" {
    fixture_as medley medley
    run_tool "${PECULIAR[@]}" bash -c "$INSPECT"
    mv report expected
    expect_line expected '^Max open files +200 '
    for TOOL in "${TOOLS[@]}"; do
        command_for "$TOOL" -o out -- bash -c "$INSPECT"
        run_tool "${PECULIAR[@]}" "${COMMAND[@]}"
        expect_status 0
        diff expected report
    done
}

# plant TARGET LINK: makes a link that belongs to nobody.
plant() {
    ln -s "$1" "$2"
    chown --no-dereference 65534 "$2"
}

# refuses_output PATH REGEX
refuses_output() {
    echo 'main;work 1' >folded
    run_tool symbolize -o "$1" folded
    expect_error 1 "$2"
    expect_equal precious "$(cat private/*)"
}

make_private_file() {
    mkdir private
    echo precious >private/file
}

@test "no tool follows another user's link with -o" {
    make_private_file
    fixture_as medley medley
    plant private/file out
    for TOOL in "${TOOLS[@]}"; do
        command_for "$TOOL" -o out -- touch ran
        run_tool "${COMMAND[@]}"
        expect_error 1 'out is a link that belongs to another user'
    done
    refuses_output out 'out is a link that belongs to another user'
    [[ ! -e ran ]]
}

@test "nor one that is a folder on the way, lies behind a link of ours, or leads nowhere yet" {
    make_private_file
    plant private folder
    refuses_output folder/file 'folder is a link'
    refuses_output folder/new 'folder is a link'
    plant private/file theirs
    ln -s theirs ours
    refuses_output ours 'theirs is a link'
    plant private/new dangling
    refuses_output dangling 'dangling is a link'
    ln -s loop loop
    refuses_output loop 'Too many levels'
}

@test "nor a link of root's in another process's root, nor a FIFO left in a shared folder" {
    make_private_file
    ln -s "$PWD/private/file" link
    start_gated other "$FIXTURES/chain"
    refuses_output "/proc/$!/root$PWD/link" "link is a link among another process's files"
    mkdir -m 1777 shared
    mkfifo shared/out
    chown 65534 shared/out
    refuses_output shared/out 'out is a FIFO that belongs to another user'
}

@test "nor root's link in another user's folder, nor what that user's process has open" {
    make_private_file
    mkdir theirs
    ln -s ../private/file theirs/out
    chown 65534 theirs
    refuses_output theirs/out "out is a link in another user's directory"

    start setpriv --reuid 65534 sleep 600 4<private/file
    local pid=$!
    wait_until grep -qx sleep "/proc/$pid/comm"
    refuses_output "/proc/$pid/fd/4" "another user's process has open"
}

@test "a symbol store is not made through another user's link" {
    make_private_file
    plant private store
    run_tool symupload --to store/new "$FIXTURES/chain"
    expect_error 1 'store is a link that belongs to another user'
    run_tool profile --save-symbols store -- true
    expect_error 1 'store is a link that belongs to another user'
    expect_equal file "$(ls -A private)"
}

@test "a store is made with the folders that its path names, but not with those that a link waits for" {
    mkdir real
    ln -s real ours
    symupload -q --to ours/a/b "$FIXTURES/chain"
    [[ -d real/a/b/buildid ]]
    ln -s unmounted/disk dangling
    run_tool symupload --to dangling/store "$FIXTURES/chain"
    expect_error 1 'No such file'
    [[ ! -e unmounted ]]
}

@test "a report that replaces another user's private file is private too" {
    echo 'main;work 1' >folded
    install -m 600 -o 65534 /dev/null out
    symbolize -q -o out folded
    expect_equal '600 0' "$(stat -c '%a %u' out)"
}

write_to_mount_point() {
    mount --bind out out
    run_tool symbolize -o out folded
    expect_error 1 'cannot replace out: .* \.draft-'
}

@test "a report that cannot take its file's place is kept beside it" {
    echo 'main;work 1' >folded
    touch out
    in_mount_namespace write_to_mount_point
    cmp folded .draft-*
}

@test "-o /dev/stdout works when that is a socket" {
    echo 'main;work 1' >folded
    perl -MSocket -e 'socketpair my $in, my $out, AF_UNIX, SOCK_STREAM, 0;
        if (!fork) { open STDOUT, ">&", $out; exec @ARGV } close $out; print <$in>' \
        -- symbolize -q -o /dev/stdout folded >out
    cmp folded out
}

@test "a link that is planted during the run is replaced, not followed" {
    make_private_file
    start_gated target "$FIXTURES/chain"
    start_tool profile -f -F 999 -o out -p $!
    plant private/file out
    open_gate target
    finish_tool
    expect_equal precious "$(<private/file)"
    [[ ! -L out ]]
    expect_line out "$CHAIN"
}

@test "-o follows our own links and the sudo user's, and appends to a descriptor or a FIFO" {
    echo 'main;work 1' >folded
    mkdir real
    ln -s "$PWD/real" ours
    plant ours/../real/out users
    SUDO_UID=65534 symbolize -q -o users folded
    [[ -L users ]]
    cmp folded real/out

    symbolize -q -o /dev/stdout folded >>real/out
    expect_equal 2 "$(wc -l <real/out)"
    mkfifo pipe
    start symbolize -q -o pipe folded
    timeout "$PATIENCE" cmp folded pipe
}
