/* What libFuzzer calls. It passes over options with two dashes, so --target=NAME is ours. */
#include <stdio.h>

#include "targets.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *chosen;

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    static const char option[] = "--target=";
    const char *name =
        *argc > 1 && !strncmp((*argv)[1], option, strlen(option)) ? (*argv)[1] + strlen(option) : "";

    for (chosen = fuzz_targets; chosen < fuzz_targets + FUZZ_TARGET_COUNT; chosen++)
        if (!strcmp(chosen->name, name))
            return 0;
    fprintf(stderr, "Usage: %s %sNAME [libFuzzer's options] [FOLDER... | FILE...]\n", (*argv)[0], option);
    exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    chosen->run((struct bytes){data, size});
    return 0;
}
