/*
 * Frames and the fields inside them. Everything that one side reads from the other passes through
 * here, and nothing here does I/O. docs/protocol.md describes the whole protocol.
 */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

enum {
    ASB_PROTOCOL_VERSION = 1,
    ASB_FRAME_HEADER = 12, /* body size, channel and type: 32 bits each, big-endian */
    ASB_FRAME_TAG = 8,     /* follows the body once a key is in use */
    ASB_FRAME_MAX = 1 << 20,
    ASB_CHUNK = 128 << 10,   /* the most data in one frame */
    ASB_WINDOW = 1 << 20,    /* what each side may send on a channel before it gets credit */
    ASB_LISTENERS_MAX = 512, /* the ports of HELLO, and those of LISTEN */
    ASB_KEY_SIZE = 16,
    ASB_ERRNO_MAX = 4095,
};

/* The guest sets this bit in the number of each channel that it opens. */
#define ASB_GUEST_CHANNEL ((uint32_t)1 << 31)

typedef enum {
    /* On channel 0 */
    ASB_F_PLAN = 1, /* host: asb_plan, for the launcher */
    ASB_F_HELLO,    /* host: asb_setup */
    ASB_F_READY,    /* guest: version */
    ASB_F_FATAL,    /* guest: kind, errno, message, hint */
    ASB_F_PING,     /* host; the guest answers with the same */
    ASB_F_LIFETIME, /* host: milliseconds from now */
    ASB_F_BYE,      /* host: all is received, so end */
    ASB_F_LISTEN,   /* host: index, whether for queries, port, address */
    /* Opening a channel */
    ASB_F_EXEC = 16, /* host: asb_exec */
    ASB_F_FILE,      /* host: asb_file_request */
    ASB_F_ACCEPT,    /* guest: the index of the listener that was connected to */
    ASB_F_CONNECT,   /* host: a port inside. STARTED says that it is connected. */
    ASB_F_TEMPLATE,  /* host, to a slot: asb_template */
    ASB_F_CLAIM,  /* host, to a slot: the next job's first_cpu. END says whether one can start. */
    ASB_F_LIMITS, /* host, to a slot: asb_limits */
    ASB_F_RESET,  /* host, to a slot */
    /* On an open channel */
    ASB_F_DATA = 32, /* either: input, output, a file's or a connection's bytes */
    ASB_F_STDERR,    /* guest */
    ASB_F_EOF,       /* either: no more DATA from this side */
    ASB_F_CREDIT,    /* either: this many bytes were consumed */
    ASB_F_STARTED,   /* guest: process id */
    ASB_F_ENTRY,     /* guest: asb_file_entry */
    ASB_F_SIGNAL,    /* host: signal */
    ASB_F_RESIZE,    /* host: rows, columns */
    ASB_F_REPLY,     /* host: the datagram that answers a query */
    ASB_F_LAP,       /* host: asb_lap_action, and its number. Guest: the asb_exit of a lap. */
    ASB_F_CANCEL,    /* host: give up the channel; a command's whole tree is killed */
    ASB_F_END,       /* guest: errno, then asb_exit for a command. The channel's last frame. */
} asb_frame_type;

/* See guest/lap.h. */
typedef enum {
    ASB_LAP_END,              /* with this exit code */
    ASB_LAP_SIGNAL_LEADER,    /* the command's first process alone */
    ASB_LAP_SIGNAL_NEWCOMERS, /* what has started in this lap */
} asb_lap_action;

/* Bytes being read. A short or malformed field sets `failed`, and every later field reads as 0. */
typedef struct {
    const uint8_t *at;
    size_t left;
    bool failed;
} asb_reader;

typedef struct {
    uint32_t channel, type;
    asb_reader body;
} asb_frame;

/* Authenticates the guest's frames, where the program could write into the stream. */
typedef struct {
    bool on;
    uint8_t key[ASB_KEY_SIZE];
    uint64_t sequence;
} asb_seal;

/*
 * Takes one frame off `in`. Consumes nothing and returns -EAGAIN when more bytes are needed,
 * -EMSGSIZE for an oversized frame, or -EBADMSG for a wrong tag. `seal` may be NULL.
 */
int asb_frame_read(asb_reader *in, asb_seal *seal, asb_frame *ret);

/* Starts a frame in `out` and returns where; add its body, then end it. `seal` may be NULL. */
size_t asb_frame_begin(asb_buf *out, uint32_t channel, asb_frame_type type);
void asb_frame_end(asb_buf *out, size_t start, asb_seal *seal);

void asb_put_u32(asb_buf *out, uint32_t value);
void asb_put_u64(asb_buf *out, uint64_t value);
void asb_put_bytes(asb_buf *out, const void *data, size_t size);
void asb_put_str(asb_buf *out, const char *text); /* NULL is sent as "" */
void asb_put_strv(asb_buf *out, const asb_strv *list);

uint32_t asb_get_u32(asb_reader *in);
uint64_t asb_get_u64(asb_reader *in);
asb_reader asb_get_bytes(asb_reader *in);
const char *asb_get_str(asb_reader *in); /* points into the frame; never NULL */
void asb_get_strv(asb_reader *in, asb_strv *list);
