#!/usr/bin/env bats
# Code that has several names, or none of its own: merged functions, aliases and PLT stubs.

load helpers/common
load helpers/profile
load helpers/apps
load helpers/store

# expect_name FILE SYMBOL NAME [ARG...]: the symbol's address is taken from the file `unstripped`.
expect_name() {
    expect_equal "$3" "$(symbolize "${@:4}" -e "$1" "$(symbol_address unstripped "$2")" | sed -n '1~2p')"
}

@test "a function that the linker merged says so, and borrows no inlined calls" {
    for linker in lld gold; do
        cp "$APPS/merged-by-$linker" app
        expect_equal "$(symbol_address app decode)" "$(symbol_address app encode)"
        sample -U --lines -- ./app
        expect_stack 'main[^;]*;decode \[merged with encode\]$'
        expect_no_stack 'decode(_one)?( \(.*\))?'
    done
}

@test "aliases are told from merges, in the program and in a store" {
    for linker in lld gold; do
        cp "$APPS/merged-by-$linker" unstripped
        strip -o app unstripped
        upload unstripped
        private=$(nm unstripped | grep -Eom1 '(un)?pack$') # gold keeps only one of the two
        for file in unstripped app; do
            expect_name $file encode 'decode [merged with encode]' -s store
            expect_name $file "$private" 'pack [merged with unpack]' -s store
            expect_name $file strong_alias original -s store
            expect_name $file _ZN4CartC1Ev 'Cart::Cart()' -s store
        done
    done
    cp "$APPS/merged-by-lld" unstripped
    symbolize -e unstripped "$(symbol_address unstripped _Z5clearIiEvPPT_)" >report
    expect_line report '^void clear<\w+>\(\w+\*\*\) \[merged with void clear<\w+>\(\w+\*\*\) and 1 more\]$'
}

@test "gcc's own merges say so too" {
    cp "$APPS/merged-by-gcc" unstripped
    expect_name unstripped pack 'pack [merged with unpack]'
    expect_name unstripped encode encode
    expect_name unstripped strong_alias original
}

@test "without DWARF, two C names for one body are both shown, unless the linker cannot merge" {
    strip --strip-debug -o unstripped "$APPS/merged-by-lld"
    expect_name unstripped encode 'decode [or encode]'
    expect_name unstripped _ZN4CartC1Ev 'Cart::Cart()'
    strip --strip-debug -o unstripped "$APPS/merged-by-gcc"
    expect_name unstripped pack 'pack [or unpack]'
    expect_name unstripped strong_alias original
}

# bats test_tags=native
@test "none of glibc's aliases is taken for a merge" {
    libc=$(ldd "$APPS/pie.full" | awk '/libc\.so/ { print $3 }')
    nm -D "$libc" | awk '$3 ~ /^(malloc|free|open|read|fopen|strtol|getenv|printf|pthread_create)@@/ { print $1 }' |
        symbolize --no-inline -e "$libc" | sed -n '1~2p' | sort >report
    expect_equal 'fopen free getenv malloc open printf pthread_create read strtol' "$(xargs <report)"
}

@test "PLT stubs have the names that objdump gives them, in the program and in a store" {
    for kind in pie no-pie gold lld; do
        stripped $kind
        upload "$APPS/$kind.full"
        objdump --disassemble $kind | sed -En 's/^(\w+) <(\w+@plt)>:$/\1 \2/p' >stubs
        expect_line stubs getenv@plt
        cut -d ' ' -f 2 stubs | sed p >expected
        for file in $kind "$(entry $kind)/debuginfo"; do
            while read -r address _; do
                printf '%x\n' $((0x$address)) $((0x$address + 4))
            done <stubs | symbolize -e "$file" | sed -n '1~2p' | diff - expected
        done
    done
}

# bats test_tags=native
@test "so do the longer stubs of control-flow protection, and arm64's" {
    for file in "$APPS"/plt-{x86_64-ibt,arm64,arm64-pac}.so; do
        llvm-objdump-19 --disassemble-symbols=caller "$file" | sed -En 's/.*\s(callq|bl)\s+(0x\w+).*/\2/p' >targets
        expect_equal 'first@plt second@plt third@plt' "$(symbolize -e "$file" <targets | sed -n '1~2p' | xargs)"
    done
}
