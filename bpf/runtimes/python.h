/*
 * Reads a thread's Python frames.
 *
 * Names go with every event. That costs a few reads a frame, and in return nothing is cached that a freed and
 * reused code object could make wrong, and nothing is asked of a process that may have exited.
 */
#pragma once

#include "bpf/runtimes/interpreted.h"
#include "bpf/runtimes/python_lines.h"
#include "bpf/runtimes/python_name.h"

enum {
    PYTHON_MAX_LINE_BYTES = 128 * 1024, /* for a whole event, which may hold up an interrupt */

    /* What has not moved from 3.8 to 3.14. */
    PYTHON_BYTES_SIZE = 16,
    PYTHON_BYTES_DATA = 32,
    PYTHON_CODE_SIZE = 144, /* as far as we read */
    PYTHON_OWNED_BY_C = 3,  /* and above */
};

static __always_inline void add_python_text(const struct python_walk *walk, __u16 kind, __u64 address)
{
    struct python_string string;

    read_user(walk->other, &string, sizeof(string), address);
    address += string.is_ascii ? walk->offsets->ascii_text : walk->offsets->other_text;
    add_frame_text(
        walk->other, walk->trailer, kind,
        (struct user_bytes){address, string.is_compact ? string.length * string.character_size : 0},
        python_width_flag(&string));
}

static long read_line_table_byte(__u32 turn, struct python_walk *walk)
{
    struct python_scratch *at = &walk->trailer->scratch.python;
    __u64 size = at->line_table_left < sizeof(at->window) ? at->line_table_left : sizeof(at->window);

    OPAQUE(size);
    if (!size || size > sizeof(at->window) || at->line_bytes_read++ >= PYTHON_MAX_LINE_BYTES ||
        (turn % sizeof(at->window) == 0 &&
         !read_user(walk->other, at->window, (__u32)size, at->line_table + turn)))
        return 1;
    at->line_table_left--;
    return line_walk_step(&at->lines, at->window[turn % sizeof(at->window)]);
}

static __always_inline __u32 python_line(struct python_walk *walk, __u64 code)
{
    struct python_scratch *at = &walk->trailer->scratch.python;
    const struct python_offsets *offsets = walk->offsets;
    const __u64 position = word_at(at->frame_bytes, offsets->frame_position),
                table = word_at(at->code_bytes, offsets->code_lines);
    /* A number of bytes, then of instructions, and then a pointer. Before the first instruction it is
     * negative. */
    const __s32 target = (__s32)(offsets->minor < 10    ? position
                                 : offsets->minor == 10 ? 2 * position
                                                        : position - code - offsets->code_bytecode);

    at->lines = (struct line_walk){.minor = offsets->minor,
                                   .target = (__u32)target,
                                   .line = (__u32)word_at(at->code_bytes, offsets->code_first_line)};
    if (target < 0)
        return at->lines.line;
    at->line_table = table + PYTHON_BYTES_DATA;
    if (!read_user(walk->other, &at->line_table_left, sizeof(at->line_table_left), table + PYTHON_BYTES_SIZE))
        return 0;
    bpf_loop(PYTHON_MAX_LINE_BYTES, read_line_table_byte, walk, 0);
    return line_walk_result(&at->lines, !at->line_table_left);
}

static __always_inline bool add_python_code(struct python_walk *walk, __u64 code)
{
    struct python_scratch *at = &walk->trailer->scratch.python;
    const struct python_offsets *offsets = walk->offsets;

    if (!read_user(walk->other, at->code_bytes, PYTHON_CODE_SIZE, code) ||
        word_at(at->code_bytes, PYTHON_OBJECT_TYPE) != offsets->code_type)
        return false;

    /* From 3.13 the interpreter puts a shim frame under each __init__, with one string as name and file. */
    const __u64 name = word_at(at->code_bytes, offsets->code_name),
                file = word_at(at->code_bytes, offsets->code_file);
    if (name == file && offsets->minor >= 13)
        return true;
    if (name != at->last_name)
        add_python_text(walk, CHUNK_FRAME_NAME, at->last_name = name);
    if (file != at->last_file)
        add_python_text(walk, CHUNK_FRAME_FILE, at->last_file = file);
    trailer_add_word(walk->trailer, CHUNK_FRAME, settings.trailer.lines ? python_line(walk, code) : 0);
    return true;
}

/*
 * Until 3.10 each frame has its own call of the evaluation loop. 3.11 marks the frame that such a call began
 * with, and later versions put a frame of the interpreter's own under that one.
 */
static long add_python_frame(__u32 turn, struct python_walk *walk)
{
    struct python_scratch *at = &walk->trailer->scratch.python;
    const struct python_offsets *offsets = walk->offsets;

    if (is_in_cycle(&at->landmark, at->frame, turn) || walk->trailer->size > RUNTIME_CAPACITY ||
        !read_user(walk->other, at->frame_bytes, offsets->minor <= 10 ? 112 : 80, at->frame))
        return 1;

    const __u8 owner = (__u8)word_at(at->frame_bytes, offsets->frame_owner);
    const bool is_own = offsets->minor >= 12 && owner >= PYTHON_OWNED_BY_C;

    /* From 3.14 the pointer's low bits are tags. */
    if (!is_own && !add_python_code(walk, word_at(at->frame_bytes, offsets->frame_code) & ~3ULL))
        return 1;
    if (is_own || offsets->minor <= 10 || (offsets->minor == 11 && owner))
        trailer_add_word(walk->trailer, CHUNK_EVALUATOR_CALL, 0);
    at->frame = word_at(at->frame_bytes, offsets->frame_caller);
    return !at->frame;
}

static __always_inline void add_python_frames(struct task_struct *other, struct trailer *trailer,
                                              struct process_info *info, const struct event_header *event,
                                              __u64 thread_pointer)
{
    struct python_walk walk = {other, trailer, &info->runtimes.python, thread_pointer};
    struct python_scratch *at = &trailer->scratch.python;

    find_python_thread(&walk, &info->cache.python, event->tid, event->time);
    if (!at->frame)
        return;
    at->landmark = at->last_name = at->last_file = at->line_bytes_read = 0;
    bpf_loop(2 * settings.stack.max_frames, add_python_frame, &walk, 0);
    if (at->frame)
        trailer_add_word(trailer, CHUNK_MORE, 0);
}
