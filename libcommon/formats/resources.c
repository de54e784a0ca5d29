#include "formats/resources.h"

#include "base/interner.h"
#include "labels/resource_attributes.h"

enum {
    UUID_SIZE = 36,
    STATIC_POD_UID_SIZE = 32,
};

void resources_deinit(struct resources *resources)
{
    VECTOR_FOR_EACH (set, &resources->attributes)
        label_set_deinit(set);
    free(resources->attributes.items);
    free(resources->rows.items);
}

bool label_is_of_resource(const char *key)
{
    static const char *const keys[] = {"pid",       "comm",           "cgroup",
                                       "container", SERVICE_NAME_KEY, EXECUTABLE_KEY};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (!strcmp(key, keys[i]))
            return true;
    return false;
}

/* The kubelet makes "kubepods/burstable/podUID", or under systemd "kubepods-burstable-podUID.slice", with
 * underscores for the dashes. */
static void add_pod(struct label_set *set, const char *cgroup)
{
    for (const char *pod = strstr(cgroup, "kubepods"); pod && (pod = strstr(pod + 1, "pod"));) {
        const char *start = pod + strlen("pod");
        const size_t length = strspn(start, "0123456789abcdef-_");
        char uid[UUID_SIZE + 1] = "";

        if (!strchr("/-", pod[-1]) || (length != UUID_SIZE && length != STATIC_POD_UID_SIZE))
            continue;
        for (size_t i = 0; i < length; i++)
            uid[i] = (char)(start[i] == '_' ? '-' : start[i]);
        resource_attributes_add(set, "k8s.pod.uid", uid);
    }
}

/* The first value of a key counts: the process's own, then the user's, then what we make out. */
static void describe(const struct report *report, const struct label_set *given,
                     const struct aggregate_row *row, bool by_process, struct label_set *set)
{
    const char *cgroup = aggregate_row_label(row, "cgroup");

    resource_attributes_add(set, SERVICE_NAME_KEY, aggregate_row_label(row, SERVICE_NAME_KEY));
    resource_attributes_add(set, PID_KEY, by_process ? aggregate_row_label(row, "pid") : NULL);
    resource_attributes_add(set, EXECUTABLE_KEY, aggregate_row_label(row, EXECUTABLE_KEY));
    resource_attributes_add(set, "container.id", aggregate_row_label(row, "container"));
    resource_attributes_add(set, "cgroup", cgroup);
    add_pod(set, cgroup ?: "");
    for (struct label label = {0}; label_set_next(given, &label);)
        resource_attributes_add(set, label.key, label.value);
    resource_attributes_add(set, SERVICE_NAME_KEY, aggregate_row_label(row, "comm"));
    resource_attributes_add(set, SERVICE_NAME_KEY, "unknown_service");
    if (!report->host)
        return;
    resource_attributes_add(set, "host.name", report->host->nodename);
    resource_attributes_add(set, "host.arch", !strcmp(report->host->machine, "x86_64") ? "amd64" : "arm64");
    resource_attributes_add(set, "os.type", "linux");
}

struct error *resources_list(const struct report *report, bool by_process, struct resources *resources)
{
    const struct aggregate *aggregate = report->exported ?: report->aggregate;
    SCOPED(label_set) struct label_set given = {0};
    SCOPED(label_set) struct label_set set = {0};
    SCOPED(interner) struct interner distinct = {0};

    TRY(resource_attributes_of_tool(&given));
    for (size_t i = 0; i < aggregate_row_count(aggregate); i++) {
        const struct aggregate_row row = aggregate_row(aggregate, i);
        uint32_t index;

        if (!row.weight.value && !row.weight.events)
            continue;
        label_set_clear(&set);
        describe(report, &given, &row, by_process, &set);
        TRY_ALLOC(!set.pairs.failed &&
                  interner_add(&distinct, text_string(&set.pairs), set.pairs.chars.count, &index));
        if (index == resources->attributes.count) {
            TRY_ALLOC(VECTOR_PUSH(&resources->attributes, set));
            set = (struct label_set){0};
        }
        TRY_ALLOC(VECTOR_PUSH(&resources->rows, (struct resource_row){index, row}));
    }
    VECTOR_SORT_BY(&resources->rows, resource);
    return NULL;
}
