/* What SandboxFusion's two calls share. */
#pragma once

#include "front/serve/run.h"

/* The profile that the query names, or else the default for these calls. NULL after answering. */
asb_offer *asb_fusion_choose_offer(asb_server *server, asb_request *request);

/* Seconds above 0 as milliseconds, with no overflow. */
uint64_t asb_fusion_ms(double seconds);

/*
 * Trainers send the same generous limits with every job, so the lower of the two holds. They do not
 * read `message`, so the operator is told the first time. An `allowed` of 0 is no limit.
 */
uint64_t asb_fusion_lower(asb_offer *offer, asb_offer_limit which, uint64_t asked,
                          uint64_t allowed);
int asb_fusion_limit_memory(asb_offer *offer, double mebibytes, asb_job *job, asb_error *err);

/* `files` maps paths to base64, and `fetch_files` lists paths. Either may be NULL. */
int asb_fusion_add_files(asb_job *job, json_t *files, json_t *fetch_files, asb_error *err);

/* {path: base64}. `result` may be NULL. */
json_t *asb_fusion_describe_files(const asb_result *result);

/* An answer's `status` and `message`. Output that was cut is never a success. */
const char *asb_fusion_status(const asb_result *result);
json_t *asb_fusion_message(const asb_result *result);

/* A CommandRunResult. */
json_t *asb_fusion_describe_step(const asb_result *result);

/* Waits for a turn, but no longer than this. False after answering. */
bool asb_fusion_take_turn(asb_server *server, asb_request *request, uint64_t patience_ms);
