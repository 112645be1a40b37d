/*
 * Separates the packets that interpreter.py puts into its output streams from the output itself.
 *
 *     marker (16 bytes) | tag (1) | size (2, big-endian) | body
 *
 * The marker is random so that no output holds it by chance. It is no secret: a cell can forge
 * packets, and so lie about its own outputs, as it could by printing.
 */
#pragma once

#include "base/buf.h"

enum { ASB_MARKER_SIZE = 16 };

/* A tag below ASB_FIELD_COUNT adds its body to that field of the next event. */
typedef enum {
    ASB_FIELD_TEXT,
    ASB_FIELD_HTML,
    ASB_FIELD_MARKDOWN,
    ASB_FIELD_LATEX,
    ASB_FIELD_SVG,
    ASB_FIELD_PNG,
    ASB_FIELD_JPEG,
    ASB_FIELD_DATA, /* for this and the next, see extras.h */
    ASB_FIELD_CHART,
    ASB_FIELD_NAME,
    ASB_FIELD_MESSAGE,
    ASB_FIELD_TRACEBACK,
    ASB_FIELD_COUNT,

    ASB_EVENT_READY = 'R',   /* it reads requests now */
    ASB_EVENT_STARTED = 'S', /* SIGINT interrupts the cell now */
    ASB_EVENT_BEGIN = 'B',   /* empties the fields */
    ASB_EVENT_OUTPUT = 'O',
    ASB_EVENT_VALUE = 'V', /* the output of the last expression */
    ASB_EVENT_ERROR = 'E',
    ASB_EVENT_STATUS = 'X', /* from shell.sh: an exit code, in three characters */
    ASB_EVENT_END = 'Z',    /* sent on both streams */

    ASB_PLAIN_OUTPUT = -1, /* no packet: the bytes between them */
} asb_packet_tag;

typedef void asb_packet_fn(void *userdata, int tag, const char *body, size_t size);

typedef struct {
    uint8_t marker[ASB_MARKER_SIZE];
    asb_buf held; /* the start of a packet, or what may prove to be one */
} asb_splitter;

/* Passes on, in order, all that these bytes complete. It holds back at most one packet. */
void asb_splitter_feed(asb_splitter *splitter, const void *data, size_t size, asb_packet_fn *fn,
                       void *userdata);
