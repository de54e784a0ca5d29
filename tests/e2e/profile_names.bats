#!/usr/bin/env bats
# Where profile's names come from, and what a frame is called when it has none.

load helpers/common
load helpers/profile

# nameless NAME FILE FUNCTION...: the pattern for those functions of FILE, stripped and run as NAME.
nameless() {
    local name=$1 file=$2 function frames=
    for function in "${@:3}"; do
        frames+=";\[$name\+$(symbol_offset "$file" "$function")\]"
    done
    echo "${frames#;}"
}

# Samples a stripped `chain`, with the file `debug` installed as its debug file.
sample_with_debug_file() {
    local path
    path=$(debug_file_path "$FIXTURES/chain-no-pie")
    mount -t tmpfs tmpfs /usr/lib/debug/.build-id
    install -D debug "$path"
    run_tool profile -f -F 999 -- "$FIXTURES/chain-no-pie-stripped"
    expect_status 0
}

@test "a stripped program is named from .dynsym" {
    sample -- "$FIXTURES/chain-dynsym"
    expect_chain_in chain-dynsym
}

@test "a nameless frame is the file offset at which its function starts" {
    # In a program at a fixed address, file offsets and addresses differ.
    fixture_as bare chain-no-pie-stripped
    sample -- ./bare
    expect_share 80 100 "$(nameless bare "$FIXTURES/chain-no-pie" main outer middle inner burn)"
    expect_whole_stacks
}

@test "a symbol names only the addresses inside its size" {
    local start size
    start=$(symbol_offset "$FIXTURES/symbols" just_a_jump)
    size=$(symbol_size "$FIXTURES/symbols" just_a_jump)
    sample -- "$FIXTURES/symbols"
    expect_stack "$MAIN;call_nameless;\[symbols\+$(printf %#x $((start + size)))\]"
    expect_share 0 5 just_a_jump
}

@test "the public name is chosen among aliases" {
    sample -- "$FIXTURES/symbols"
    expect_every burn 'main;work;burn'
}

@test "libc is named from its debug file, by its public names" {
    # __libc_start_call_main is a static function, which only the debug file names.
    sample -- "$FIXTURES/inside_libc"
    expect_every sort_numbers '_start;__libc_start_main;...;__libc_start_call_main;...;main;sort_numbers'
    expect_every compare 'sort_numbers;qsort_r'
    expect_no_stack '[^;]*(@GLIBC|_main_impl)[^;]*'
}

@test "a stripped program is named from the debug file with its build id" {
    objcopy --only-keep-debug "$FIXTURES/chain-no-pie" debug
    in_mount_namespace sample_with_debug_file
    expect_every burn "$MAIN;$CHAIN"
}

@test "a debug file of another build gives no names, whatever it is called" {
    objcopy --only-keep-debug "$FIXTURES/fork-no-pie" debug
    in_mount_namespace sample_with_debug_file
    expect_share 80 100 "$(nameless chain-no-pie-stripped "$FIXTURES/chain-no-pie" middle inner burn)"
}

@test "a damaged debug file costs only its names" {
    head -c 1000 "$FIXTURES/chain-no-pie" >debug
    in_mount_namespace sample_with_debug_file
    expect_share 80 100 "$(nameless chain-no-pie-stripped "$FIXTURES/chain-no-pie" middle inner burn)"
    expect_whole_stacks
}

# bats test_tags=kernel
@test "kernel frames have the names in kallsyms" {
    sample -K --labels none -- "$FIXTURES/reader"
    expect_stack vfs_read
    stacks vfs_read | sed 's/ [0-9]*$//' | tr ';' '\n' | sort -u >ours
    expect_equal "$(<ours)" "$(cut -d ' ' -f 3 /proc/kallsyms | cut -f 1 | grep -Fxf ours | sort -u)"
}
