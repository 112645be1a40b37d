/* Where audit entries go: a file, the journal or syslog. One thread at a time may write. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct {
    enum { ASB_SINK_FILE, ASB_SINK_JOURNALD, ASB_SINK_SYSLOG } kind;
    int fd;
    bool torn; /* the file ends in half a line of ours */
} asb_sink;

bool asb_sink_is_file(const char *name);

/* `name` is "journald", "syslog" or a path. Close ret->fd afterwards. */
int asb_sink_open(const char *name, asb_sink *ret, asb_error *err);

/* Writes one entry, whole or not at all. `json` has no newline. Returns 0 or a negative errno. */
int asb_sink_write(asb_sink *sink, const char *event, const char *run_id, const char *json);
