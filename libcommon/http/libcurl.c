#include "http/libcurl.h"

#include <dlfcn.h>

struct error *libcurl_load(struct libcurl *curl)
{
    if (IS_STATIC_BUILD)
        return error_new("HTTP is left out of this static build; use a build that is not static");

    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    bool is_whole = library;

#define FIND(name) is_whole = is_whole && (curl->name = dlsym(library, "curl_" #name));
    LIBCURL_FUNCTIONS(FIND)
#undef FIND
    return is_whole ? NULL : error_new("cannot load libcurl: %s; install libcurl4", dlerror());
}
