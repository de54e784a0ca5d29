/* What the tests of user_sites.h share. */
#pragma once

#include "probe/sites/user_sites.h"
#include "support.h"

#define SITES FIXTURES "/sites"

/* A finder and its latest answer. Start with zeros, or with a command or supplied files. */
struct finding {
    struct user_context context;
    struct locator_options options;
    struct locator *locator;
    struct user_finder finder;
    struct user_sites sites;
};

void finding_deinit(struct finding *finding);

/* Looks for a probe, which is a pattern if it has a `*`. */
struct error *finding_try(struct finding *finding, const char *text);

/* The probe must have just one site. */
struct user_site finding_one(struct finding *finding, const char *text);

/* Starts a shell command that ends in an exec of the app, and makes it a target until the finding ends. */
void finding_start(struct finding *finding, const char *command);

/* What nm says of the `index`th symbol with that name, in order of address. */
uint64_t nm_address(const char *path, const char *name, int index);
