#!/usr/bin/env bats
# `make install` and `make uninstall`, and what they install: pages, their examples, and completion.
# bats file_tags=native

load helpers/common

REPO=$BATS_TEST_DIRNAME/../..
TOOLS=$(basename --suffix .c "$REPO"/tools/*.c)

# make_here TARGET SETTING...: with ./usr as the prefix. Builds nothing.
make_here() {
    MAKEFLAGS='' make --silent -C "$REPO" --old-file all B="$BUILD" DESTDIR="$PWD" PREFIX=/usr "$@" >/dev/null
}

# completions WORD...: prints what the installed script offers for the last word, sorted, on one line.
completions() {
    # shellcheck disable=SC2016
    PATH=$PWD/usr/bin:$PATH bash -c '
        source "usr/share/bash-completion/completions/$1"
        read -r _ _ function _ < <(complete -p "$1")
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        "$function" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf "%s\n" "${COMPREPLY[@]}"' bash "$@" | sort | xargs
}

flags_in_help() {
    "$1" --help | perl -ne 'last if /^Examples:/;
        next unless /^ {2,6}(-.*?)(?:  |$)/;
        ($_ = $1) =~ s/(?<!,) .*//;
        print "$_\n" for /(?:^| )(--?[\w-]+)/g' | sort -u
}

# Prints those that head an item of the mdoc on stdin. One in a sentence may be another program's.
flags_in_items() {
    perl -ne 'next unless s/^\.It (?=Fl )//;
        for (split) {
            if (/^[A-Z][a-z]$/) { $is_flag = $_ eq "Fl" } elsif ($is_flag && /\w/) { print "-$_\n" }
        }'
}

# subsection TITLE PAGE
subsection() {
    awk -v title=".Ss $1" '/^\.S[hs] / { inside = $0 == title } inside' "$2"
}

# The page's own, and those of the groups of wholestack-options(7) that it names.
flags_in_page() {
    local group pages=("$REPO/man/$1".[18])
    for group in $(subsection 'Shared options' "${pages[0]}" | sed -n 's/^\.Em //p' | tr -d ,.); do
        subsection "$group" "$REPO/man/wholestack-options.7"
    done | cat - "${pages[0]}" | flags_in_items | sort -u
}

@test "each tool's page has every flag of its --help, and no other" {
    for tool in $TOOLS; do
        flags_in_help "$tool" >"$tool.help"
        flags_in_page "$tool" >"$tool.page"
        expect_line "$tool.help" '^--quiet$'
        diff -U0 "$tool.help" "$tool.page" || differ=yes
    done
    [[ -z ${differ-} ]]
}

@test "install gives tools that know their version, pages and completion; uninstall takes only those away" {
    mkdir -p usr/bin
    touch usr/bin/neighbour
    umask 077
    make_here install

    version=$(sed -n 's/^VERSION := //p' "$REPO/Makefile")
    for tool in $TOOLS; do
        expect_equal "$tool (wholestack) $version" "$("usr/bin/$tool" --version)"
        expect_equal '755 644' "$(stat -c %a {usr/bin,usr/share/bash-completion/completions}/"$tool" | xargs)"
    done
    for page in "$REPO"/man/*.[1-8]; do
        cmp "$page" "usr/share/man/man${page##*.}/${page##*/}"
    done
    expect_equal '' "$(find usr/share ! -perm -o+r)"

    make_here uninstall
    expect_equal usr/bin/neighbour "$(find usr ! -type d)"
}

@test "NAME_PREFIX renames the tools, their pages, and the references and examples in those" {
    mkdir -p usr/bin
    echo "another package's" >usr/bin/offcputime
    make_here install NAME_PREFIX=ws-

    for tool in $TOOLS; do
        cmp "$BIN/$tool" "usr/bin/ws-$tool"
        cat usr/share/man/man[18]/"ws-$tool".[18] >page
        expect_line page "^\.Dt WS-${tool^^} [18]$"
        expect_line page "^\.Nm ws-$tool$"
    done
    cat usr/share/man/*/* >pages
    expect_no_line pages "^(\.(Xr|Nm|Dl|Li) |.*[$|] +|ExecStart=|)(${TOOLS//$'\n'/|}) ([-'\"0-9]|$)"
    expect_line pages '^\.Dl ws-profile -f .* xz '
    expect_line pages '^\.Xr wholestack-symbols 7'
    expect_line pages '^\.Nd stacks by trace id'
    expect_equal --frequency "$(completions ws-profile --freq)"

    make_here uninstall # without the prefix, by mistake
    make_here uninstall NAME_PREFIX=ws-
    expect_equal "another package's" "$(find usr ! -type d -exec cat {} +)"
}

@test "with a prefix, the commands in --help and in advice have it, and messages start as always" {
    make_here install NAME_PREFIX=ws-
    for tool in $TOOLS; do
        "usr/bin/ws-$tool" --help >help
        expect_line help "^Usage: ws-$tool "
        expect_line help "^  ws-$tool "
        expect_no_line help "^(  |  or: +)$tool "
        diff <("$tool" --help) <(sed 's/ ws-/ /g' help)

        run_tool "usr/bin/ws-$tool" --no-such-flag
        expect_error 2 "^$tool: .*; see ws-$tool --help$"
    done
    fixture_as chain chain
    run_tool usr/bin/ws-stackcount './chain:no_such_*' -- true
    expect_line log '^stackcount: .* ws-trace --list'
    run_tool usr/bin/ws-stackcount
    expect_error 2 'as in: ws-stackcount '
    run_tool usr/bin/ws-symbolize 'my profile -2'
    expect_error 1 ': my profile -2: '
}

@test "install replaces no other package's file, and uninstall leaves another prefix its pages" {
    mkdir -p usr/bin
    echo "another package's" >usr/bin/trace
    run make_here install
    [[ $status != 0 && $output == *"usr/bin/trace is another package's"* ]]
    expect_equal "another package's" "$(find usr ! -type d -exec cat {} +)"

    make_here install NAME_PREFIX=one-
    make_here install NAME_PREFIX=two-
    make_here uninstall NAME_PREFIX=two-
    [[ -e usr/share/man/man7/wholestack.7 && -e usr/bin/one-trace && ! -e usr/bin/two-trace ]]
}

@test "a NAME_PREFIX that cannot start a file's name is refused, and nothing is installed" {
    run make_here install NAME_PREFIX=../
    [[ $status != 0 && $output == *"'../' is no good as NAME_PREFIX"* && ! -e usr ]]
}

@test "completion offers each flag of a tool's page" {
    make_here install
    for tool in $TOOLS; do
        expect_equal "$(flags_in_page "$tool" | xargs)" "$(completions "$tool" -)"
    done
}

@test "completion offers what a flag takes: choices, lists, files, pids, and a command after --" {
    make_here install
    touch app.debug

    expect_equal 'folded html json otlp pprof svg text top' "$(completions profile --format '')"
    expect_equal 'json text' "$(completions trace --format '')"
    expect_equal pprof "$(completions profile --format = p)"
    expect_equal 'auto fp' "$(completions profile --unwind =)"
    expect_equal 'preempted sleeping uninterruptible' "$(completions offcputime --state '')"
    expect_equal 'pid,thread_name pid,tid pid,trace_id' "$(completions profile --labels pid,t)"
    expect_equal libc.so.6,app.debug "$(completions profile -s libc.so.6,app)"
    expect_equal app.debug "$(completions symbolize -q app)"
    expect_equal '' "$(completions profile -F app)"
    expect_equal stackbuildid "$(completions profile -f -- stackbui | cut -d ' ' -f 1)"
    [[ " $(completions trace -p $$) " == *" $$ "* ]]
}

@test "make test-examples knows how to run every example" {
    "$REPO/tests/examples/extract" "$BIN" >examples
    expect_line examples '^@test "README.md:'
    expect_line examples '^@test "profile --help:'
    expect_line examples '^@test "wholestack.7:'
}
