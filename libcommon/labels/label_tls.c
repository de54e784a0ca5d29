#include "labels/label_tls.h"

#include "elf/elf_symbols.h"
#include "elf/tls.h"

#define CUSTOM_LABELS "custom_labels_current_set"

static void start_warning(const char *name, struct text *warnings)
{
    text_append(warnings, "no labels are read from ");
    text_append_escaped(warnings, name);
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

struct label_tls label_tls_detect(const struct object *object, const char *name, struct text *warnings)
{
    return (struct label_tls){
        .custom_labels = tls_route_to(object, CUSTOM_LABELS),
        .otel_context = tls_route_to(object, "otel_thread_ctx_v1"),
        .has_other_abi = has_other_abi(object, name, warnings),
        .is_musl_program = object_uses_musl(object),
    };
}

bool label_tls_has_labels(const struct label_tls *label_tls)
{
    return (label_tls->custom_labels.model && !label_tls->has_other_abi) || label_tls->otel_context.model;
}

/* A program's own variable overrides any library's. Among libraries the last to be applied counts. */
static void apply_route(const struct tls_route *route, uint64_t bias, struct tls_route *chosen)
{
    if (route->model && chosen->model != TLS_FIXED) {
        *chosen = *route;
        chosen->slot += bias;
    }
}

void label_tls_apply(const struct label_tls *label_tls, uint64_t bias, struct process_info *info)
{
    apply_route(&label_tls->custom_labels, bias, &info->custom_labels);
    apply_route(&label_tls->otel_context, bias, &info->otel_context);
    info->is_musl |= label_tls->is_musl_program;
}
