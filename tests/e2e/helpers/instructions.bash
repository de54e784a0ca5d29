# Probes on every instruction of a function. They leave a line "TID OFFSET: CALLER..." for each hit in `hits`.

# probe_offsets FILE:FUNCTION 'OFFSET...' COMMAND...
probe_offsets() {
    local offset probes=()
    for offset in $2; do
        probes+=("p:$1+$offset")
    done
    run_tool trace -U --no-inline -M $((40 * ${#probes[@]})) "${probes[@]}" -- "${@:3}"
    expect_status 0
    perl -00 -ne 'my ($tid) = /^\d+ +(\d+) /m; my ($leaf, @callers) = /^ {8}(\S+)/mg or next;
        print "$tid ", $leaf =~ s/.*\+//r, ": @callers\n"' report >hits
    expect_line hits ' 0x0: '
    expect_line hits ' 0x[1-9a-f]\w*: .*main'
}

# probe_every_instruction FILE FUNCTION COMMAND...
probe_every_instruction() {
    local offsets
    offsets=$(objdump --no-show-raw-insn --disassemble="$2" "$1" | perl -ne '
        my ($address, $name) = /^ +(\w+):\t(\S+)/ or next;
        $start //= hex $address;
        print hex($address) - $start, "\n" unless $name =~ /^(int3|hlt|\.inst)$/')
    probe_offsets "$1:$2" "$offsets" "${@:3}"
}

# Each hit is a root, or has the callers of an earlier entry: all of them or, if it is marked, the first few.
# An entry that is itself marked tells nothing of the hits that follow it.
expect_true_callers() {
    perl -ne 'my ($tid, $offset, $callers, $is_cut) = /^(\d+) (\w+): (.*?) ?(\[truncated\])?$/;
        ($entries{$callers}, $is_blind{$tid}) = (1, $is_cut) if $offset eq "0x0";
        print unless $is_blind{$tid} or $callers eq "" or
            grep { $is_cut ? index($_, $callers) == 0 : $_ eq $callers } keys %entries' hits >wrong
    [[ ! -s wrong ]] || fail "no entry has these callers:" "$(sort -u wrong | cut -c -300)"
}
