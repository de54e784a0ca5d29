#include "formats/writer.h"

#include "base/file.h"

static const struct writer *const writers[] = {&text_writer, &folded_writer, &json_writer, &pprof_writer};

const char writer_names[] = "text, folded, json or pprof";

const struct writer *writer_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(writers); i++)
        if (!strcmp(name, writers[i]->name))
            return writers[i];
    return NULL;
}

const struct writer *writer_for_path(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(writers); i++)
        for (const char *const *ending = writers[i]->extensions; *ending; ending++)
            if (path_ends_with(path, *ending))
                return writers[i];
    return NULL;
}
