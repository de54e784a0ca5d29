/* Recognizes the file that holds PHP's engine. */
#pragma once

#include "base/text.h"
#include "bpf/abi/runtimes/php.h"
#include "elf/elf_symbols.h"

/* Finds execute_ex(). False if the file is not PHP. */
bool php_find_evaluator(const struct object *object, struct elf_symbol *evaluator);

/* Whether that has all the handlers in it, as when gcc built it. Only then does the VM keep its opline in
 * REGISTER_PHP_OPLINE, and the JIT's code run in its frame. */
bool php_is_hybrid_vm(uint64_t evaluator_size);

/* The result has ELF addresses. For an engine that we cannot read it is all zeros, and a line about that is
 * appended to `warnings`. */
struct php_offsets php_read_offsets(const struct object *object, const char *name,
                                    const struct elf_symbol *evaluator, struct text *warnings);
