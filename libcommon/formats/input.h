/* A file of stacks in any format that can be read, compressed or not. */
#pragma once

#include "formats/recording.h"

/* Adds the file to the recording. Its contents say which format it has. */
struct error *input_read(FILE *file, struct recording *recording);
