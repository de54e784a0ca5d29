#include "session/export_labels.h"

#include "formats/resources.h"
#include "labels/resource_attributes.h"
#include "labels/trace_ids.h"

void export_labels_deinit(struct export_labels *labels)
{
    label_set_deinit(&labels->set);
    free(labels->all.items);
}

static bool is_kept(const struct options *options, const char *key)
{
    if (label_is_of_resource(key) || id_kind_of(key))
        return true;
    VECTOR_FOR_EACH (picked, &options->label_keys)
        if (!strcmp(*picked, key))
            return true;
    return !options->has_label_keys && !label_is_numeric(key);
}

struct error *export_labels_pick(struct export_labels *labels, const struct options *options,
                                 struct services *services, struct event_labels *event)
{
    const struct service *service;

    label_set_clear(&labels->set);
    TRY_ALLOC(event_labels_list(event, NULL, &labels->all));
    VECTOR_FOR_EACH (label, &labels->all)
        if (is_kept(options, label->key))
            resource_attributes_add(&labels->set, label->key, label->value);
    if (event->header) {
        TRY(services_find(services, event->header, &service));
        resource_attributes_add(&labels->set, SERVICE_NAME_KEY, service->name);
        resource_attributes_add(&labels->set, EXECUTABLE_KEY, service->executable);
    }
    TRY_ALLOC(!labels->set.pairs.failed);
    return NULL;
}
