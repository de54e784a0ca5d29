/*
 * The flight recorder: keeps each interval's report as a slice, for as long as --last says, and writes them
 * to a new file on SIGUSR1, when a condition of --when is met, and at the end.
 */
#pragma once

#include "session/session.h"

/* Makes it a consumer of the session's reports. Fails now if its files could not be written. */
struct error *recorder_attach(struct session *session);
