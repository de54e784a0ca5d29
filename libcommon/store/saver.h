/* --save-symbols: holds a run's files open and stores their symbols later, so as not to delay events. */
#pragma once

#include "base/text.h"
#include "symbols/locator.h"

struct saver;

/* `directory` and `locator` must outlive the saver. */
struct error *saver_new(const char *directory, struct locator *locator, struct saver **result);
void saver_free(struct saver *saver);

/* `context` is the saver. */
struct error *saver_hold(void *context, const struct module *module);

/* Saves and closes what it holds. Appends the warnings since the last call. False once a file has failed. */
bool saver_flush(struct saver *saver, struct text *warnings);
