/* Gives each event its labels: decodes its trailer, and fetches from the process what BPF could not. */
#pragma once

#include "capture/process_infos.h"
#include "labels/label_set.h"

struct label_reader;

/* `tracker` and `infos` are NULL if the applications' labels are not read. All must outlive the reader. */
struct error *label_reader_new(const struct runtimes *runtimes, struct tracker *tracker,
                               const struct process_infos *infos, bool has_cgroup,
                               struct label_reader **result);
void label_reader_free(struct label_reader *reader);

/* The result is valid until the next call. */
struct error *label_reader_read(struct label_reader *reader, const struct event_header *header,
                                struct bytes trailer, const struct label_set **result);

/* The same for the events up to `until` that BPF has counted with an earlier one, whose labels are `saved`.
 * If the thread has another name by then, they get neither, and `saved` gets the new one. */
struct error *label_reader_reuse(struct label_reader *reader, const struct event_header *header,
                                 uint64_t until, struct label_set *saved, const struct label_set **result);
