/* Keeps the file that --metrics names up to date. Without that option, these do nothing. */
#pragma once

#include "session/session.h"

/* Writes the first version, so that a wrong path stops the run from starting. */
struct error *metrics_file_start(struct session *session);

/* A full disk must neither end the run nor fill the log, so each spell of failures is one warning. */
void metrics_file_update(struct session *session);

/* The same, if one is due. */
void metrics_file_poll(struct session *session, uint64_t now);
