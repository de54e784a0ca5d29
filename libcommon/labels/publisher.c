#include "labels/publisher.h"

#include "elf/elf_symbols.h"
#include "elf/tls.h"
#include "runtimes/go/version.h"
#include "runtimes/go/image.h"

#define CUSTOM_LABELS "custom_labels_current_set"

/* Where runtime.g has its labels, up to and including each release. */
static const struct {
    uint32_t last_minor;
    struct go_label_offsets info;
} go_releases[] = {
    {15, {0, false}},  {16, {344, true}},  {20, {360, true}},  {22, {344, true}},
    {23, {352, true}}, {24, {352, false}}, {25, {344, false}}, {27, {352, false}},
};

static void start_warning(const char *name, struct text *warnings)
{
    text_append(warnings, "no labels are read from ");
    text_append_escaped(warnings, name);
}

static struct go_label_offsets detect_go(const struct object *object, const char *name, struct text *warnings)
{
    const struct go_version version = go_version_of(object);
    size_t i = 0;

    while (i < ARRAY_SIZE(go_releases) && version.minor > go_releases[i].last_minor)
        i++;
    if (i < ARRAY_SIZE(go_releases) && go_releases[i].info.offset)
        return go_releases[i].info;
    start_warning(name, warnings);
    text_append(warnings, ": it was built with ");
    text_append_escaped(warnings, *version.text ? version.text : "an unknown version of Go");
    text_printf(warnings, ", and only Go 1.%u to 1.%u are known\n", go_releases[0].last_minor + 1,
                go_releases[ARRAY_SIZE(go_releases) - 1].last_minor);
    return (struct go_label_offsets){0};
}

static bool has_other_abi(const struct object *object, const char *name, struct text *warnings)
{
    const bool thorough = object_is_program(object);
    struct elf_symbol symbol;
    uint32_t version = 0;

    /* Whoever defines the version defines the variable too, whatever that version calls it. */
    if (!object_segment(object, PT_TLS))
        return false;
    if (elf_symbol_named(object, "custom_labels_abi_version", thorough, &symbol)) {
        object_read(object, symbol.value, &version, sizeof(version));
        if (version == 1)
            return false;
        start_warning(name, warnings);
        text_printf(warnings, ": its custom labels have ABI version %u, and only version 1 is known\n",
                    version);
        return true;
    }
    if (!elf_symbol_named(object, CUSTOM_LABELS, thorough, &symbol))
        return false;
    start_warning(name, warnings);
    text_append(warnings, ": it does not export custom_labels_abi_version\n");
    return true;
}

struct publisher publisher_detect(const struct object *object, const char *name, struct text *warnings)
{
    return (struct publisher){
        .custom_labels = tls_route_to(object, CUSTOM_LABELS),
        .otel_context = tls_route_to(object, "otel_thread_ctx_v1"),
        .go = object_is_go(object) ? detect_go(object, name, warnings) : (struct go_label_offsets){0},
        .has_other_abi = has_other_abi(object, name, warnings),
        .is_musl_program = object_uses_musl(object),
    };
}

bool publisher_has_labels(const struct publisher *publisher)
{
    return (publisher->custom_labels.model && !publisher->has_other_abi) || publisher->otel_context.model ||
           publisher->go.offset;
}

/* A program's own variable overrides any library's. Among libraries the last to be applied counts. */
static void apply_route(const struct tls_route *route, uint64_t bias, struct tls_route *chosen)
{
    if (route->model && chosen->model != TLS_FIXED) {
        *chosen = *route;
        chosen->slot += bias;
    }
}

void publisher_apply(const struct publisher *publisher, uint64_t bias, struct process_info *info)
{
    apply_route(&publisher->custom_labels, bias, &info->custom_labels);
    apply_route(&publisher->otel_context, bias, &info->otel_context);
    if (publisher->go.offset)
        info->go = publisher->go;
    info->is_musl |= publisher->is_musl_program;
}
