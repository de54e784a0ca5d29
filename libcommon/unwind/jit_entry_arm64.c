/* The frames of these compilers are known only on x86-64. */
#include "unwind/jit_entry.h"

struct jit_file jit_file_read(const struct object *program)
{
    (void)program;
    return (struct jit_file){0};
}

bool jit_entry_step(struct cursor *cursor)
{
    (void)cursor;
    return false;
}

bool jit_entry_skip(struct cursor *cursor)
{
    (void)cursor;
    return false;
}

void jit_entry_remember(const struct cursor *cursor, const struct frame *frames, size_t count)
{
    (void)cursor, (void)frames, (void)count;
}

struct frames jit_entry_recall(const struct cursor *cursor)
{
    (void)cursor;
    return (struct frames){0};
}
