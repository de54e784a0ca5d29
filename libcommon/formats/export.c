#include "formats/export.h"

void export_requests_deinit(struct export_requests *requests)
{
    VECTOR_FOR_EACH (request, requests)
        text_deinit(&request->body);
    free(requests->items);
}

const struct export_protocol *export_protocol_named(const char *name)
{
    static const struct export_protocol *const protocols[] = {&otlp_protocol, &pyroscope_protocol,
                                                              &parca_protocol};

    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++)
        if (!strcmp(name, protocols[i]->name))
            return protocols[i];
    return NULL;
}
