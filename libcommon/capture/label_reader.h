/* Gives each event its labels: decodes its trailer, and fetches from the process what BPF could not. */
#pragma once

#include "capture/process_infos.h"
#include "labels/label_set.h"

struct label_reader;

/* `tracker` and `infos` are NULL if the applications' labels are not read. They must outlive the reader. */
struct error *label_reader_new(int proc, struct tracker *tracker, const struct process_infos *infos,
                               bool has_cgroup, struct label_reader **result);
void label_reader_free(struct label_reader *reader);

/* The result is valid until the next call. */
struct error *label_reader_read(struct label_reader *reader, const struct event_header *header,
                                struct bytes trailer, const struct label_set **result);
