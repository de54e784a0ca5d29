/* OpenTelemetry's resource attributes, as environment variables give them. */
#pragma once

#include "base/error.h"
#include "labels/label_set.h"

#define SERVICE_NAME_KEY "service.name"
#define EXECUTABLE_KEY "process.executable.name"

/* Adds a pair, unless the set has that key or the value is NULL or empty. */
void resource_attributes_add(struct label_set *set, const char *key, const char *value);

/* Adds what these values of OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES say. Either may be NULL. */
struct error *resource_attributes_parse(struct label_set *set, const char *service, const char *list);

/* The same for our own environment. */
struct error *resource_attributes_of_tool(struct label_set *set);
