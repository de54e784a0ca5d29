/* Works out, from one file, how a thread-local variable is reached. */
#pragma once

#include "bpf/abi/process_info.h"
#include "elf/object.h"

/*
 * A program's own variable lies at a fixed offset. Otherwise the access model is that of the file's own
 * relocation for it, and the slot is an ELF address. The file need not define the variable. If it does not
 * use it either, the model is TLS_ABSENT.
 */
struct tls_route tls_route_to(const struct object *object, const char *name);

/* Returns the ELF address of the GOT slot of a library's first local initial-exec variable; or 0. */
uint64_t tls_own_offset_slot(const struct object *object);
