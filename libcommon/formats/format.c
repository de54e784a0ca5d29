#include "formats/format.h"

#include "base/file.h"

static const struct format *const formats[] = {&text_format, &folded_format, &json_format, &pprof_format,
                                               &top_format,  &svg_format,    &html_format, &otlp_format};

void format_list_names(struct text *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        text_printf(text, "%s%s", !i ? "" : i + 1 < ARRAY_SIZE(formats) ? ", " : " or ", formats[i]->name);
}

const struct format *format_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (!strcmp(name, formats[i]->name))
            return formats[i];
    return NULL;
}

const struct format *format_for_path(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        for (const char *const *ending = formats[i]->extensions; *ending; ending++)
            if (path_ends_with(path, *ending))
                return formats[i];
    return NULL;
}

const struct format *format_for_contents(struct bytes start)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (formats[i]->recognizes && formats[i]->recognizes(start))
            return formats[i];
    return &folded_format;
}
