#include "symbols/debug_file.h"

#include <limits.h>
#include <stdio.h>

#include "elf/identity.h"

static const struct layout {
    const char *prefix;
    const char *after_first_byte;
    const char *endings[2]; /* by role */
} layouts[] = {
    {".build-id/", "/", {".debug", ""}},
    {"", "/", {".debug", ""}}, /* the folder is itself a .build-id */
    {"buildid/", "", {"/debuginfo", "/executable"}},
    {"", "", {"/debuginfo", "/executable"}},
};

struct object *debug_folder_find(int root, const char *folder, const struct build_id *id, enum file_role role)
{
    struct build_id sized = *id;

    /* An id from the kernel has lost its length. */
    for (sized.size = build_id_least_size(id); id->size && sized.size <= BUILD_ID_MAX_SIZE; sized.size++) {
        const struct build_id_text text = build_id_format(&sized);

        for (const struct layout *layout = layouts; layout < layouts + ARRAY_SIZE(layouts); layout++) {
            char path[PATH_MAX];

            snprintf(path, sizeof(path), "%s/%s%.2s%s%s%s", folder, layout->prefix, text.hex,
                     layout->after_first_byte, text.hex + 2, layout->endings[role]);
            AUTO(object) struct object *object = object_try_open(root, path);
            if (object && object_answers_to(object, id))
                return TAKE(object);
        }
    }
    return NULL;
}
