#include "report/writer.h"

#include "base/file.h"

static const struct writer *const writers[] = {&text_writer, &folded_writer};

const char writer_names[] = "text or folded";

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
        if (writers[i]->extension && path_ends_with(path, writers[i]->extension))
            return writers[i];
    return NULL;
}
