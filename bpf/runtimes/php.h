/*
 * Reads PHP's frames. Names go with every event, since without OPcache they are freed with each request, and
 * the next puts others at the same addresses.
 */
#pragma once

#include "bpf/abi/process_info.h"
#include "bpf/runtimes/interpreted.h"

/* What has not moved from 8.1 to 8.5. */
enum {
    PHP_STRING_LENGTH = 16,
    PHP_STRING_TEXT = 24,
    PHP_CLASS_NAME = 8,
    PHP_OPLINE_SIZE = 32,
    PHP_OPLINE_LINE = 24,
    PHP_GENERATOR_FRAME = 56,
    PHP_GENERATOR_DELEGATE = 152, /* node.parent */
};

/* The walk takes so many turns for each frame: one to read it, and one for each of its strings. Start-up time
 * goes with the number of instructions, and this way those for a string are there only once. */
enum {
    PHP_TURNS_PER_FRAME = 4,
};

struct php_walk {
    struct task_struct *other;
    struct trailer *trailer;
    const struct php_offsets *offsets;
};

/* Returns 0 if it cannot be read. Unlike read_user_word(), it takes none of BPF's stack. */
static __always_inline __u64 php_word(const struct php_walk *walk, __u64 address)
{
    __u64 *word = &walk->trailer->scratch.php.word;

    read_user(walk->other, word, sizeof(*word), address);
    return *word;
}

/* Returns 0 unless `opline` is in the function of the scratch's frame. */
static __noinline __u64 php_line(const struct php_walk *walk, __u64 opline)
{
    const __u64 function = walk->trailer->scratch.php.frame.function,
                offset = opline - php_word(walk, function + walk->offsets->oplines);

    if (walk->trailer->scratch.php.flags & PHP_IS_BUILT_IN || offset % PHP_OPLINE_SIZE ||
        offset / PHP_OPLINE_SIZE >= (__u32)php_word(walk, function + walk->offsets->opline_count))
        return 0;
    return (__u32)php_word(walk, opline + PHP_OPLINE_LINE);
}

static __always_inline void add_php_oplines(const struct php_walk *walk)
{
    const struct php_scratch *at = &walk->trailer->scratch.php;
    const __u64 line = php_line(walk, at->opline_register);
    struct chunk *chunk = chunk_begin(walk->trailer, CHUNK_PHP_OPLINES);

    if (!chunk)
        return;
    *(struct php_oplines *)(chunk + 1) =
        (struct php_oplines){at->frame.opline, line ? at->opline_register : 0, line};
    chunk->size = sizeof(struct php_oplines);
    walk->trailer->size += sizeof(*chunk) + sizeof(struct php_oplines);
}

/*
 * Reads the next frame into the scratch. False at the end, or if that fails.
 *
 * One with no function is a placeholder. Under a generator that others delegate to, its object is the
 * outermost of those. Each leads to the next, as far as the one that runs, which has no delegate.
 */
static __always_inline bool read_php_frame(const struct php_walk *walk, __u32 number)
{
    struct php_scratch *at = &walk->trailer->scratch.php;
    __u64 frame = at->next;

    at->flags = 0;
    if (at->generator) {
        const __u64 generator = at->generator;

        if ((at->generator = php_word(walk, generator + PHP_GENERATOR_DELEGATE))) {
            at->flags = PHP_DELEGATES;
            frame = php_word(walk, generator + PHP_GENERATOR_FRAME);
        }
    }
    if (!frame || is_in_cycle(&at->landmark, frame, number) || walk->trailer->size > RUNTIME_CAPACITY ||
        !read_user(walk->other, &at->frame, sizeof(at->frame), frame))
        return false;
    if (!at->frame.function) {
        at->generator = at->frame.object;
        return true;
    }
    if (!read_user(walk->other, &at->function, sizeof(at->function), at->frame.function))
        return false;
    /* `new` passes its arguments to a nameless built-in if the class has no constructor. That is left out, or
     * it would be taken for the one at the bottom of a fiber, which has no arguments. */
    if (!at->function.name && at->function.type == PHP_IS_BUILT_IN && at->frame.argument_count) {
        at->frame.function = 0;
        return true;
    }
    at->flags |= at->function.type | (at->frame.call_info & PHP_CALLED_FROM_C);
    if (at->function.name) {
        at->flags |= PHP_HAS_NAME;
        at->strings[0] = at->function.name;
    }
    if (at->function.scope) {
        at->flags |= PHP_HAS_CLASS;
        at->strings[1] = php_word(walk, at->function.scope + PHP_CLASS_NAME);
    }
    if (!(at->flags & PHP_IS_BUILT_IN))
        at->strings[2] = php_word(walk, at->frame.function + walk->offsets->file);
    return true;
}

static long take_php_turn(__u32 turn, const struct php_walk *walk)
{
    struct php_scratch *at = &walk->trailer->scratch.php;
    const __u64 part = (turn - 1) % PHP_TURNS_PER_FRAME;

    if (part == PHP_TURNS_PER_FRAME - 1)
        return !read_php_frame(walk, turn / PHP_TURNS_PER_FRAME);

    const __u64 string = at->strings[part];
    if (string != at->sent_strings[part]) {
        at->sent_strings[part] = string;
        add_frame_text(
            walk->other, walk->trailer, (__u16)(CHUNK_FRAME_NAME + part),
            (struct user_bytes){string + PHP_STRING_TEXT, php_word(walk, string + PHP_STRING_LENGTH)}, 0);
    }
    if (part < PHP_TURNS_PER_FRAME - 2)
        return 0;
    if (at->frame.function) {
        if (settings.trailer.lines && turn < PHP_TURNS_PER_FRAME)
            add_php_oplines(walk);
        trailer_add_word(walk->trailer, CHUNK_FRAME,
                         at->flags << 32 | (settings.trailer.lines ? php_line(walk, at->frame.opline) : 0));
    }
    if (!(at->flags & PHP_DELEGATES))
        at->next = at->frame.caller;
    return 0;
}

static __always_inline void add_php_frames(struct task_struct *other, struct trailer *trailer,
                                           const struct php_offsets *offsets, __u64 opline_register)
{
    struct php_walk walk = {other, trailer, offsets};
    struct php_scratch *at = &trailer->scratch.php;

    at->generator = at->landmark = 0;
    for (int i = 0; i < PHP_TURNS_PER_FRAME - 1; i++)
        at->strings[i] = at->sent_strings[i] = 0;
    at->opline_register = opline_register;
    at->next = php_word(&walk, offsets->current_frame);
    bpf_loop(2 * PHP_TURNS_PER_FRAME * settings.stack.max_frames, take_php_turn, &walk, 0);
    trailer_add_word(trailer, at->next ? CHUNK_MORE : CHUNK_PHP_END, offsets->evaluator);
}
