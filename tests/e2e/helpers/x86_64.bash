# What the tests expect of x86-64.

export THREAD_ROOT='_*clone3?'                    # of a thread that glibc made
export SYSCALL_ROOT='entry_SYSCALL_64\w*'         # the kernel's outermost frame in a system call, ...
export IN_SYSCALL=do_syscall_64                   # ... one further in, ...
export SYSCALL_ENTRY="$SYSCALL_ROOT;$IN_SYSCALL"  # ... and all from the one to the other
export ACCESS=access                              # the system call behind access(3)
export TLS_RELOCATIONS='TLSDESC TPOFF64 DTPMOD64' # for a descriptor, initial-exec and global-dynamic
export SYSCALL_PREFIX=__x64_sys_                  # of the kernel's wrappers
export PC_REGISTER=ip RESULT_REGISTER=ax          # as members of ctx
export RETURN_ADDRESS_AT_BOTTOM=''                # of a frame, below its locals
