/* What one cell wrote and displayed, gathered in bounded memory and worded as JSON. */
#pragma once

#include "sandbox/capture.h"
#include "sandbox/cells/packet.h"
#include "sandbox/job.h"
#include "sandbox/result.h"

/* Why the host stopped a cell. */
typedef enum { ASB_STOP_NONE, ASB_STOP_TIMEOUT, ASB_STOP_CANCEL } asb_stop;

typedef struct {
    const asb_policy *policy;
    const asb_job *job;
    uint64_t timeout_ms; /* 0: none */

    /* The cell's own word. */
    asb_capture streams[2], fields[ASB_FIELD_COUNT];
    json_t *outputs, *error;
    size_t output_bytes;
    bool outputs_dropped, fields_cut;

    /* The host's records. */
    unsigned number;
    uint64_t started_ns;
    asb_stop stop;
    bool restarted;     /* the interpreter had ended since the last cell */
    asb_result *ending; /* how the interpreter ended during this cell, or NULL */
    const char *status; /* set by asb_cell_finish() */
} asb_cell;

void asb_cell_init(asb_cell *cell, const asb_policy *policy, const asb_job *job);
void asb_cell_free(asb_cell *cell);

/* Takes plain output, a field or an event that carries fields. Any other tag is ignored. */
void asb_cell_add(asb_cell *cell, asb_stream stream, int tag, const char *body, size_t size);

/* Ends the gathering. Returns the cell as a command's result, or NULL without memory. */
asb_result *asb_cell_finish(asb_cell *cell);

/* The JSON that agent_sandbox/interpreter.h describes, or NULL without memory. */
char *asb_cell_to_json(const asb_cell *cell, const asb_result *result);
