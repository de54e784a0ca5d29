# Assertions on the folded stacks in the file `report`.
#
# A PATTERN is a Perl regular expression that must match whole frames, outermost first, anywhere in a
# stack. `^` and `$` tie it to the first and the last frame, and `;...;` stands for any number of frames:
#
#     'main;outer'   '^chain;_start;...;main'   'burn$'

# The frames between the root label and the first of the program's own, with glibc.
export MAIN='^[^;]+;_start;...;main'
export THREAD="^[^;]+;$THREAD_ROOT;...;start_thread"

# How the fixture `chain` gets from main to its work.
export CHAIN='outer;middle;inner;burn'

export TRUNCATED='\[truncated\]'
export NAMELESS='\[(?!truncated)[^;]+\]'

# Fewer samples than this prove nothing. The shortest piece of work in a fixture is due 30 or more.
ENOUGH=10

# stacks PATTERN...: prints the lines that match every PATTERN, where !PATTERN means that it must not match.
stacks() {
    perl -e '
        my @lines = <STDIN>;
        for my $pattern (@ARGV) {
            my $negated = $pattern =~ s/^!//;
            $pattern =~ s/;\.\.\.;/;(?:[^;]+;)*/g;
            @lines = grep { s/ \d+\n//r =~ /(?:^|;)(?:$pattern)(?:;|$)/ xor $negated } @lines;
        }
        print @lines;
    ' -- "$@" <report
}

# samples PATTERN...: prints the total count of those lines.
samples() {
    stacks "$@" | awk '{ sum += $NF } END { print sum + 0 }'
}

# For a message: the ends of the first few stacks on stdin.
innermost_parts() {
    sed -En '1,5 { s/.*(.{600})$/...\1/; p; }'
}

# expect_stack PATTERN...: a fair number of samples match.
expect_stack() {
    local count
    count=$(samples "$@")
    ((count >= ENOUGH)) || fail "only $count samples match: $*"
}

# expect_no_stack PATTERN...
expect_no_stack() {
    local found
    found=$(stacks "$@")
    [[ -z $found ]] || fail "nothing should match: $*" "$(innermost_parts <<<"$found")"
}

# expect_every PART WHOLE: PART was sampled, and every sample that matches it also matches WHOLE.
expect_every() {
    expect_stack "$1"
    expect_no_stack "$1" "!$2"
}

# expect_share LOW HIGH PATTERN...: that many percent of all samples match. Those do not count in which the kernel
# spins until another CPU answers, since a hypervisor may stall that one for any time.
expect_share() {
    local low=$1 high=$2 total count own='!smp_call_function_(many_cond|single)'
    shift 2
    total=$(samples "$own")
    count=$(samples "$own" "$@")
    ((total >= ENOUGH && low * total <= 100 * count && 100 * count <= high * total)) ||
        fail "expected $low to $high% of samples, got $count of $total, to match: $*"
}

# At most 1% of the samples, rounded up, are truncated.
expect_whole_stacks() {
    local total truncated
    total=$(samples)
    truncated=$(samples "$TRUNCATED")
    ((truncated <= (total + 99) / 100)) ||
        fail "$truncated of $total samples are truncated" "$(stacks "$TRUNCATED" | innermost_parts)"
}

# expect_chain_in NAME: the fixture `chain` was sampled under that root, with the frames that it is made of.
expect_chain_in() {
    expect_every "^$1;...;burn" "$MAIN;$CHAIN"
}

# Draws the report, and fails if flamegraph.pl has anything to say.
expect_flame_graph() {
    perl /usr/share/perl5/Devel/NYTProf/flamegraph.pl report >graph.svg 2>graph.log
    [[ ! -s graph.log ]] || fail "flamegraph.pl said: $(<graph.log)"
}
