/* The kinds of file request that outlast their first frame. */
#pragma once

#include "core/guest/channel.h"
#include "core/guest/resolve.h"

/* How many names a request handles before the event loop gets its turn. */
enum { GUEST_FILE_SLICE = 256 };

/* What a step returns when it has not failed. */
enum {
    GUEST_FILE_DONE,
    GUEST_FILE_WAITS, /* for data or credit */
    GUEST_FILE_BUSY,  /* it has used its slice */
};

typedef struct guest_file guest_file;

/* Each call is made with the program's rights, and returns a negative errno on failure. */
typedef struct {
    size_t size; /* of the kind's own struct */
    int (*begin)(guest *g, guest_file *file, const asb_file_request *request);
    int (*step)(guest *g, guest_file *file);
    /* Called once `begin` has been, whether or not that failed. */
    void (*destroy)(guest_file *file);
} guest_file_kind;

/* The first member of each kind's own struct. */
struct guest_file {
    guest_channel channel;
    const guest_file_kind *kind;
};

extern const guest_file_kind guest_file_put, guest_file_send, guest_file_remove;

/* A name for what will be renamed into place, which nothing else is likely to have. */
enum { GUEST_DRAFT_NAME = 32 };
void guest_file_draft_name(char ret[GUEST_DRAFT_NAME]);
