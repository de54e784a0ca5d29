# Facts about ELF files, from binutils.

# symbol_offset FILE SYMBOL: prints the file offset of a function, as 0x...
symbol_offset() {
    objdump --file-offsets --disassemble="$2" "$1" | sed -n "s/.*<$2> (File Offset: \(0x.*\)):$/\1/p"
}

# symbol_address FILE SYMBOL: prints its address in the file's own terms, as 0x...
symbol_address() {
    nm "$1" | awk -v name="$2" '$3 == name { print "0x" $1 }'
}

# return_address FILE CALLER CALLEE: prints the address of the instruction after that call, as 0x...
return_address() {
    objdump --no-show-raw-insn --disassemble="$2" "$1" | sed -n "/\t\(call\|bl\).*<$3>/ { n; s/ *\(.*\):.*/0x\1/p; q }"
}

# symbol_size FILE SYMBOL
symbol_size() {
    readelf --wide --symbols "$1" | awk -v name="$2" '$8 == name { print $3; exit }'
}

# debug_file_path FILE: prints where a distribution would install its debug file.
debug_file_path() {
    readelf --notes "$1" | sed -n 's|.*Build ID: \(..\)\(.*\)|/usr/lib/debug/.build-id/\1/\2.debug|p'
}

# with_large_dwarf FILE COPY: makes a copy whose DWARF really takes 48 MiB to read.
with_large_dwarf() {
    objcopy --dump-section .debug_str="$2.text" "$1" "$2"
    head -c 48M /dev/zero | tr '\0' x >>"$2.text"
    objcopy --update-section .debug_str="$2.text" "$2"
}

# set_symbol_size FILE SYMBOL SIZE: objcopy has no way to.
set_symbol_size() {
    local table index
    table=$(readelf --wide --sections "$1" | sed -En 's/.* SYMTAB +\w+ (\w+) .*/0x\1/p')
    index=$(readelf --wide --symbols "$1" | awk -v name="$2" '$8 == name { print $1 + 0 }')
    perl -e 'print pack "Q", shift' "$3" | dd of="$1" bs=1 seek=$((table + 24 * index + 16)) conv=notrunc status=none
}
