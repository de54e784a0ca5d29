#include "symbols/demangle.h"

const char *demangle(const char *name, struct arena *arena)
{
    (void)arena;
    return name;
}
