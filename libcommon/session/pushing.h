/* --push: gives each report to a sender, and tells the user what became of them. */
#pragma once

#include "session/session.h"

/* Sets the session's `sender`. It starts a thread, so the signals must be blocked by now. */
struct error *pushing_start(struct session *session);
