/* The answers to one line of input, which go out together once the last of them is known. */
#pragma once

#include <jansson.h>
#include <pthread.h>
#include <stdbool.h>

typedef struct {
    int fd;
    pthread_mutex_t lock; /* for writing, and for every asb_mcp_answers */
} asb_mcp_output;

typedef struct asb_mcp_answers asb_mcp_answers;

/* A batch's answers are written as an array. The caller holds it once. NULL without memory. */
asb_mcp_answers *asb_mcp_answers_new(asb_mcp_output *output, bool is_batch);

/* `id_json` is JSON text, or NULL to send no id. `member` is "result" or "error". Takes `value`. */
void asb_mcp_answers_add(asb_mcp_answers *answers, const char *id_json, const char *member,
                         json_t *value);

/* The last release writes the line, if there is anything to say. */
void asb_mcp_answers_hold(asb_mcp_answers *answers);
void asb_mcp_answers_release(asb_mcp_answers *answers);
