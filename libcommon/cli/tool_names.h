/*
 * The tools may be installed with a prefix to their names, as in ws-profile. The commands that they suggest
 * must then have it too. The name that starts each message stays plain, for the scripts that look for it.
 */
#pragma once

#include "base/text.h"

/* Appends `prose`, in which each command that runs one of our tools gets the prefix that
 * `tool` was run with. */
void append_with_tool_names(struct text *text, const char *tool, const char *prose);
