#include "formats/format.h"

#include "base/file.h"

static const struct format *const writers[] = {&text_format, &folded_format, &json_format, &pprof_format};

const char writer_names[] = "text, folded, json or pprof";

const struct format *format_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(writers); i++)
        if (!strcmp(name, writers[i]->name))
            return writers[i];
    return NULL;
}

const struct format *format_for_path(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(writers); i++)
        for (const char *const *ending = writers[i]->extensions; *ending; ending++)
            if (path_ends_with(path, *ending))
                return writers[i];
    return NULL;
}
