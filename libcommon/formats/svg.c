/*
 * A flame graph with no script, since wikis remove those. A box's tooltip has its whole name and its share.
 *
 * In a comparison a box is as wide as the mean of its two shares, so that what disappeared has a place too.
 */
#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "formats/call_tree.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 10
#define HEADING_HEIGHT 52
#define ROW_HEIGHT 17
#define TEXT_INSET 3
#define LETTER_WIDTH 6.7
#define THINNEST_BOX 0.2
#define HAIR 4 /* thinner boxes are drawn only up to the height of the others, or they would set it */

enum {
    RED = 4,
    ORANGE = 36,
    GREEN = 105,
    BLUE = 215,
};

struct box {
    uint32_t node;
    uint32_t parent;
    const char *name;
};

NAMED_VECTOR(boxes, struct box);

struct place {
    double next; /* where its next callee starts */
    uint32_t depth;
};

struct drawing {
    const struct report *report;
    FILE *stream;
    struct call_tree tree;
    struct boxes boxes;   /* of the nodes that are wide enough to see; callers come first */
    struct place *places; /* by node */
    uint32_t deepest;
    double largest_change;
};

static void drawing_deinit(struct drawing *drawing)
{
    call_tree_deinit(&drawing->tree);
    free(drawing->boxes.items);
    free(drawing->places);
}

static double share_of(const struct drawing *drawing, const struct tree_node *node, enum side side)
{
    return call_tree_share(&drawing->tree, side, node->total[side]);
}

static double change_of(const struct drawing *drawing, const struct tree_node *node)
{
    return share_of(drawing, node, OWN_SIDE) - share_of(drawing, node, BASE_SIDE);
}

static double width_of(const struct drawing *drawing, const struct tree_node *node)
{
    return (WIDTH - 2 * MARGIN) * (share_of(drawing, node, OWN_SIDE) + share_of(drawing, node, BASE_SIDE)) /
           (drawing->report->base ? 2 : 1);
}

static int by_caller_and_name(const void *left, const void *right)
{
    const struct box *a = left, *b = right;

    return COMPARE(a->parent, b->parent) ?: strcmp(a->name, b->name) ?: COMPARE(a->node, b->node);
}

static struct error *list_boxes(struct drawing *drawing)
{
    const struct call_tree *tree = &drawing->tree;

    TRY_ALLOC(drawing->places = calloc(tree->nodes.count, sizeof(*drawing->places)));
    for (uint32_t i = 1; i < tree->nodes.count; i++) {
        const struct tree_node *node = &tree->nodes.items[i];

        if (width_of(drawing, node) < THINNEST_BOX)
            continue;
        TRY_ALLOC(VECTOR_PUSH(&drawing->boxes,
                              (struct box){i, node->parent, tree->functions.items[node->function].name}));
        drawing->places[i].depth = drawing->places[node->parent].depth + 1;
        if (width_of(drawing, node) >= HAIR)
            drawing->deepest = MAX(drawing->deepest, drawing->places[i].depth);
        drawing->largest_change = MAX(drawing->largest_change, fabs(change_of(drawing, node)));
    }
    VECTOR_SORT(&drawing->boxes, by_caller_and_name);
    return NULL;
}

/* `text` is UTF-8 with no control characters. Of the rest, XML forbids only U+FFFE and U+FFFF. */
static void write_text(const char *text, size_t size, FILE *stream)
{
    for (size_t i = 0; i < size; i++)
        if (strchr("<>&", text[i])) {
            fprintf(stream, "&#%d;", text[i]);
        } else if (has_prefix(text + i, "\uFFFE") || has_prefix(text + i, "\uFFFF")) {
            fputs("\uFFFD", stream);
            i += 2;
        } else {
            putc_unlocked(text[i], stream);
        }
}

struct colour {
    uint32_t hue; /* in degrees */
    uint32_t saturation;
    uint32_t lightness; /* both in percent */
};

static const struct colour colours[] = {
    [KIND_NATIVE] = {RED, 85, 68}, [KIND_RUNTIME] = {GREEN, 50, 66}, [KIND_KERNEL] = {ORANGE, 85, 68},
    [KIND_LABEL] = {0, 0, 82},     [KIND_MARK] = {0, 0, 82},
};

static struct colour colour_of(const struct drawing *drawing, const struct tree_node *node)
{
    const struct tree_function *function = &drawing->tree.functions.items[node->function];

    if (drawing->report->base) {
        const double change = change_of(drawing, node);

        if (call_tree_is_noise(&drawing->tree, node->total))
            return (struct colour){0, 0, 88};
        return (struct colour){change > 0 ? RED : BLUE, 90,
                               (uint32_t)(88 - 26 * MIN(fabs(change) / drawing->largest_change, 1))};
    }

    /* Neighbours of one kind differ a little. */
    struct colour colour = colours[function->kind];
    const uint64_t hash = hash_bytes(function->name, strlen(function->name));
    colour.hue += (uint32_t)(hash % 10);
    colour.lightness += (uint32_t)(hash / 10 % 7) + (node->is_inlined ? 14 : 0);
    return colour;
}

static void write_rectangle(double x, uint32_t y, double width, struct colour colour, bool is_dashed,
                            FILE *stream)
{
    fprintf(stream, "<rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" fill=\"hsl(%u,%u%%,%u%%)\"%s/>",
            x, y, width, ROW_HEIGHT - 1, colour.hue, colour.saturation, colour.lightness,
            is_dashed ? " stroke=\"#246\" stroke-dasharray=\"3 2\"" : "");
}

static void write_tooltip(const struct drawing *drawing, const struct tree_node *node, const char *name)
{
    const struct sample_type *type = &drawing->report->accounts->type;
    FILE *stream = drawing->stream;

    fputs("<title>", stream);
    write_text(name, strlen(name), stream);
    fprintf(stream, " (%" PRIu64 " ", shown_value(type, node->total[OWN_SIDE]));

    const char *unit = sample_type_is_weighted(type) ? shown_unit(type) : type->events;
    write_text(unit, strlen(unit), stream);
    fprintf(stream, ", %.2f%%", 100 * share_of(drawing, node, OWN_SIDE));
    if (drawing->report->base)
        fprintf(stream, "; was %.2f%%%s", 100 * share_of(drawing, node, BASE_SIDE),
                call_tree_is_noise(&drawing->tree, node->total) ? ", within noise" : "");
    fputs(node->is_inlined ? ", inlined)</title>" : ")</title>", stream);
}

static void write_box(const struct drawing *drawing, uint32_t index, double x)
{
    const struct tree_node *node = &drawing->tree.nodes.items[index];
    const char *name = drawing->tree.functions.items[node->function].name;
    const uint32_t y = HEADING_HEIGHT + (drawing->deepest - drawing->places[index].depth) * ROW_HEIGHT;
    const double width = width_of(drawing, node);
    const size_t letters = (size_t)MAX((width - 2 * TEXT_INSET) / LETTER_WIDTH, 0);
    FILE *stream = drawing->stream;

    fputs("<g>", stream);
    write_tooltip(drawing, node, name);
    write_rectangle(x, y, width > 2 ? width - 0.5 : width, colour_of(drawing, node), !node->total[OWN_SIDE],
                    stream);
    if (letters >= 3) {
        const bool fits = !name[utf8_prefix_size(name, letters)];

        fprintf(stream, "<text x=\"%.1f\" y=\"%u\">", x + TEXT_INSET, y + ROW_HEIGHT - 5);
        write_text(name, utf8_prefix_size(name, fits ? letters : letters - 1), stream);
        fputs(fits ? "</text>" : "…</text>", stream);
    }
    fputs("</g>\n", stream);
}

static double write_key(double x, const char *name, struct colour colour, bool is_dashed, FILE *stream)
{
    write_rectangle(x, 28, ROW_HEIGHT - 1, colour, is_dashed, stream);
    fprintf(stream, "<text x=\"%.1f\" y=\"40\">%s</text>\n", x + ROW_HEIGHT + TEXT_INSET, name);
    return x + 2 * ROW_HEIGHT + LETTER_WIDTH * (double)strlen(name);
}

static void write_legend(const struct drawing *drawing)
{
    FILE *stream = drawing->stream;
    bool is_listed[ARRAY_SIZE(colours)][RUNTIME_COUNT] = {0};
    double x = MARGIN;

    if (drawing->report->base) {
        x = write_key(x, "share grew", (struct colour){RED, 90, 66}, false, stream);
        x = write_key(x, "shrank", (struct colour){BLUE, 90, 66}, false, stream);
        x = write_key(x, "disappeared", (struct colour){BLUE, 90, 80}, true, stream);
        write_key(x, "within sampling noise", (struct colour){0, 0, 88}, false, stream);
        return;
    }
    VECTOR_FOR_EACH (function, &drawing->tree.functions) {
        if (function->kind < KIND_LABEL && !is_listed[function->kind][function->runtime])
            x = write_key(x, tree_function_kind_name(function), colours[function->kind], false, stream);
        is_listed[function->kind][function->runtime] = true;
    }
}

static struct error *write_svg(const struct report *report, FILE *stream)
{
    SCOPED(drawing) struct drawing drawing = {.report = report, .stream = stream};
    SCOPED(text) struct text heading = {0};

    TRY(call_tree_build(&drawing.tree, report, !report->base || report->style.root == ROOT_LABELS));
    TRY(list_boxes(&drawing));
    call_tree_describe(&drawing.tree, report, &heading);

    const uint32_t height = HEADING_HEIGHT + (drawing.deepest + 1) * ROW_HEIGHT + MARGIN;
    fprintf(stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\" "
            "font-family=\"DejaVu Sans Mono,Menlo,Consolas,monospace\" font-size=\"11\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fcfcfa\"/>\n"
            "<text x=\"%d\" y=\"19\" font-size=\"13\">",
            WIDTH, height, WIDTH, height, MARGIN);
    write_text(text_string(&heading), heading.chars.count, stream);
    fputs("</text>\n", stream);
    write_legend(&drawing);
    write_box(&drawing, 0, drawing.places->next = MARGIN);
    VECTOR_FOR_EACH (box, &drawing.boxes) {
        double *next = &drawing.places[box->parent].next;

        if (drawing.places[box->node].depth <= drawing.deepest)
            write_box(&drawing, box->node, drawing.places[box->node].next = *next);
        *next += width_of(&drawing, &drawing.tree.nodes.items[box->node]);
    }
    fputs("</svg>\n", stream);
    return NULL;
}

const struct format svg_format = {
    .name = "svg",
    .extensions = {".svg"},
    .ending_yields = true,
    .is_whole_file = true,
    .compares = true,
    .write = write_svg,
};
