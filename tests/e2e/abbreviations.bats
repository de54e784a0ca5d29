#!/usr/bin/env bats
# A long option may be cut short wherever the first release allowed that, whatever options have come since.

load helpers/common

TARGETS='cgroup cgroupmap follow mntnsmap pid where'
SAMPLING='tid include-idle count cpu frequency annotations address'
COUNTING='hash-storage-size stack-storage-size kernel-stacks-only user-stacks-only delimited folded interval'
REACH='max-depth perf-max-stack-depth max-stack-size no-python unwind no-debuginfod save-symbols'
NAMING='lines no-demangle no-inline symbols format labels output'
BASICS='quiet help version'

# expect_abbreviations TOOL 'OPTION...': getopt says what it takes a word for, if a value is missing or too many.
expect_abbreviations() {
    perl -e '
        my ($tool, @options) = split " ", "@ARGV";
        for my $option (@options) {
            my $mistake = `$tool --$option= --no-such-option 2>&1` =~ /doesn.t allow/ ? "=" : "";
            for my $word (map { substr $option, 0, $_ } 1 .. length $option) {
                next if $word ne $option && 1 < grep { !index $_, $word } @options;
                my $said = `$tool --$word$mistake 2>&1`;
                $said =~ /option .--($option|$word). (requires|doesn.t allow)/ or die "--$word is not --$option: $said";
            }
        }' "$@"
}

@test "profile takes the abbreviations that it always has" {
    expect_abbreviations profile "$TARGETS $SAMPLING $COUNTING $REACH $NAMING $BASICS raw verbose"
}

@test "stackbuildid takes the abbreviations that it always has" {
    expect_abbreviations stackbuildid "$TARGETS $SAMPLING $COUNTING $NAMING $BASICS raw verbose"
    run_tool stackbuildid --m missing -- true
    expect_error 1 'missing' 'pinned'
}

@test "offcputime takes the abbreviations that it always has" {
    expect_abbreviations offcputime "$TARGETS $COUNTING $REACH $NAMING $BASICS raw verbose exact state summary offset" \
        'kernel-threads-only user-threads-only min-block-time max-block-time'
}

@test "stackcount takes the abbreviations that it always has" {
    expect_abbreviations stackcount "$TARGETS $COUNTING $REACH $NAMING $BASICS raw verbose tid cpu duration regexp" \
        'debug perpid offset timestamp'
}

@test "trace takes the abbreviations that it always has" {
    expect_abbreviations trace "$TARGETS $REACH $NAMING $BASICS raw verbose tid cgroup-path name include-self uid" \
        'buffer-pages bin_cmp duration msg-filter include list max-events string-size address kernel-stack user-stack' \
        'sym_file_list aggregate print_cpu timestamp time unix-timestamp'
}

@test "symbolize and symupload take the abbreviations that they always have" {
    expect_abbreviations symbolize "$NAMING $BASICS where exe no-debuginfod annotations filter folded inlines"
    expect_abbreviations symupload "$BASICS pid symbols upload-dynamic-symbols upload-gopclntab whole cacert" \
        'header-file retries timeout to token-file dry-run'
}

@test "a newer option can be cut short to what no older one starts with" {
    run_tool profile --com
    expect_error 2 "'--comm' requires"
    run_tool profile --du
    expect_error 2 "'--duration' requires"
    run_tool stackcount --d
    expect_error 2 ambiguous
}
