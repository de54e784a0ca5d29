#!/usr/bin/env bats
# A program that was patched after linking has its old build id, and its code at other file offsets.
# bats file_tags=native

load helpers/common
load helpers/profile
load helpers/apps
load helpers/store

BUILT=$APPS/padded

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cp "$BUILT.stripped" app
    patchelf --set-rpath /opt/app/lib app
    expect_equal "$(build_id padded)" "$(id_of app)"
    cp "$BUILT.full" patched.full
    patchelf --set-rpath /opt/app/lib patched.full
    [[ $(symbol_offset patched.full main) != "$(symbol_offset "$BUILT.full" main)" ]]
}

# Makes the store `plain`, whose only entry has a symbol table and no DWARF.
store_without_dwarf() {
    strip --strip-debug -o without-dwarf "$1"
    succeed symupload --to plain without-dwarf
}

expect_refuted() {
    expect_stack "^app;...;\[[^;]+@$(build_id padded)\]$"
    expect_no_stack 'padding_\w+|outer|middle|inner|burn'
    expect_line log 'warning: .* was not used: the return addresses do not follow calls in it'
}

@test "a patched program gets its names from the unpatched one, directly and from a raw recording" {
    store_without_dwarf "$BUILT.full"
    sample -s "$BUILT.debug" -- ./app
    expect_named app
    sample --raw -o raw.folded -- ./app
    succeed profile -F 999 --raw -o raw.pb.gz -- ./app
    for symbols in "$BUILT.full" "$BUILT.debug" plain; do
        succeed symbolize -s "$symbols" raw.folded
        expect_named app
        expect_no_warning
    done
    succeed symbolize -o again.folded raw.pb.gz
    succeed symbolize -s plain again.folded
    expect_stack "$APP_CHAIN"
}

@test "so it does in stackbuildid" {
    succeed stackbuildid -f -F 999 -s "$BUILT.debug" -- ./app
    expect_named app
    expect_no_warning
}

@test "so it does when it was deleted before the tool could open it" {
    mkfifo go finished
    start_sampling -s "$BUILT.full" -- sh -c 'cat go; ./app; rm app; echo >finished'
    kill -STOP "$TOOL_PID"
    echo >go
    cat finished
    finish_tool CONT
    expect_every 'inner;burn' "$MAIN;$CHAIN"
    expect_no_stack 'padding_\w+'
}

@test "a recording that has only file offsets gets no names from a file with another layout" {
    store_without_dwarf "$BUILT.full"
    succeed stackbuildid -f -F 999 --raw -o raw -- ./app
    for symbols in "$BUILT.full" "$BUILT.debug" "$BUILT.eu-debug" plain; do
        succeed symbolize -s "$symbols" raw
        expect_refuted
    done
    succeed symbolize --filter -s "$BUILT.full" raw
    expect_refuted

    # As the warning advises.
    succeed symbolize -s "$BUILT.full,app" raw
    expect_named app
    expect_no_line log 'not used'
}

@test "nor does the unpatched program get any from a store that was made of the patched one" {
    store_without_dwarf patched.full
    cp "$BUILT.stripped" app
    sample --raw -o raw -- ./app
    succeed symbolize -s plain raw
    expect_refuted
}

@test "an installed file with the same name and id is checked like any other" {
    succeed stackbuildid -f -F 999 --raw -o ids -- ./app
    sed "s/\[$(build_id padded)+/[app+/g" ids >raw
    install -D "$BUILT.full" bin/app
    PATH=$PWD/bin:$PATH succeed symbolize raw
    expect_refuted
}

@test "a pointer to a variable, which a walk by frame pointer took for a caller, does not refute the file" {
    local id dynamic
    id=$(build_id padded)
    dynamic=$(readelf --wide --segments "$BUILT.full" | awk '$1 == "DYNAMIC" { print $2 }')
    printf 'app;[truncated];[app+%#x@%s];[app+%s@%s] 1\n' $((dynamic + 8)) "$id" \
        "$(symbol_offset "$BUILT.full" main)" "$id" >raw
    succeed symbolize -s "$BUILT.full" raw
    expect_line report ';main 1$'
    expect_no_line log 'was not used'
}

@test "--filter checks a stack that has a frame on each line before it names the first" {
    sample --raw -o marked -- ./app
    grep -m 1 -E '(\[app\+[^;]*;){4}' marked | sed -E 's/\+0x\w+\]/]/g; s/ [0-9]+$//' | tr ';' '\n' | tac |
        sed 's/^/    /' >raw
    succeed symbolize --filter -s "$BUILT.full" raw
    diff <(grep -F '[app+' raw) <(grep -F '[app+' report)
    expect_line log 'was not used'
}
