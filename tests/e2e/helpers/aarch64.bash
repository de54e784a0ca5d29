# What the tests expect of arm64. x86_64.bash says what each of these is.

export THREAD_ROOT=thread_start
export SYSCALL_ROOT=el0t_64_sync
export IN_SYSCALL=el0_svc
export SYSCALL_ENTRY="$SYSCALL_ROOT;el0t_64_sync_handler;$IN_SYSCALL"
export ACCESS=faccessat
export TLS_RELOCATIONS='TLSDESC TLS_TPREL64 TLS_DTPMOD64'
export SYSCALL_PREFIX=__arm64_sys_
export PC_REGISTER=pc RESULT_REGISTER=x0
export RETURN_ADDRESS_AT_BOTTOM=yes
