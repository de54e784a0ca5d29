/* This process's own capabilities. */
#pragma once

#include <linux/capability.h>

#include "base/macros.h"

bool capability_is_held(unsigned int capability);

MUST_USE bool capabilities_drop_all(void);
