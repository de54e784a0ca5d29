#include "capture/outer_pages.h"

void outer_pages_deinit(struct outer_pages *pages)
{
    for (size_t i = 0; i < MAX_PENDING_STACKS; i++) {
        free(pages->pending[i].spans.items);
        free(pages->pending[i].bytes.items);
    }
    free(pages->joined_bytes.items);
}

static struct pending_stack *find(struct outer_pages *pages, uint64_t id)
{
    for (size_t i = 0; id && i < MAX_PENDING_STACKS; i++)
        if (pages->pending[i].id == id)
            return &pages->pending[i];
    return NULL;
}

/* Takes a free place, or else the oldest. */
static struct pending_stack *begin(struct outer_pages *pages, uint64_t id)
{
    struct pending_stack *stack = pages->pending;

    for (size_t i = 1; stack->id && i < MAX_PENDING_STACKS; i++)
        if (!pages->pending[i].id || pages->pending[i].begun < stack->begun)
            stack = &pages->pending[i];
    stack->id = id;
    stack->end = 0;
    stack->begun = pages->begun++;
    stack->spans.count = stack->bytes.count = 0;
    return stack;
}

static bool append(struct stack_bytes *bytes, const uint8_t *data, size_t size)
{
    if (!VECTOR_RESERVE(bytes, bytes->count + size + 1))
        return false;
    memcpy(bytes->items + bytes->count, data, size);
    bytes->count += size;
    return true;
}

struct error *outer_pages_add(struct outer_pages *pages, struct bytes record)
{
    const struct outer_page *page = (const void *)record.data;

    if (record.size < sizeof(*page))
        return error_new("BPF sent a page of stack in only %zu bytes", record.size);

    struct pending_stack *stack = find(pages, page->id) ?: begin(pages, page->id);

    /* The first span is where the pages begin, even if it stays empty. */
    if (!stack->spans.count || (page->is_readable && page->address != stack->end))
        TRY_ALLOC(VECTOR_PUSH(&stack->spans, (struct stack_span){.address = page->address}));
    if (page->is_readable) {
        TRY_ALLOC(append(&stack->bytes, page->bytes, sizeof(page->bytes)));
        stack->spans.items[stack->spans.count - 1].size += sizeof(page->bytes);
        stack->end = page->address + sizeof(page->bytes);
    }
    return NULL;
}

struct error *outer_pages_join(struct outer_pages *pages, const struct stack_copy **copy, struct bytes *bytes)
{
    const struct stack_copy *inner = *copy;
    const uint64_t top = inner->limit + inner->beyond_limit;
    struct pending_stack *outer = find(pages, inner->outer_id);
    struct stack_copy *joined = &pages->joined;

    if (!outer)
        return NULL;
    outer->id = 0;
    /* Its first pages may have been pushed out by other stacks'. */
    if (!outer->bytes.count || outer->spans.items[0].address > inner->limit)
        return NULL;

    *joined = *inner;
    if (top == inner->full_top) /* and not that of a second stack */
        joined->top = top;
    joined->limit = joined->beyond_limit = 0;
    VECTOR_FOR_EACH (span, &outer->spans) {
        if (joined->span_count >= MAX_STACK_SPANS) {
            joined->limit = span->address;
            joined->beyond_limit = top - MIN(span->address, top);
            break;
        }
        joined->spans[joined->span_count++] = *span;
        joined->size += (uint32_t)span->size;
    }
    pages->joined_bytes.count = 0;
    TRY_ALLOC(append(&pages->joined_bytes, bytes->data, bytes->size) &&
              append(&pages->joined_bytes, outer->bytes.items, outer->bytes.count));
    *copy = joined;
    *bytes = (struct bytes){pages->joined_bytes.items, joined->size};
    return NULL;
}
