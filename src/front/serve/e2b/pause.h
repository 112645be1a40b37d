/*
 * Pausing. A pause stops the sandbox's processes and puts its files on the shelf. A resume
 * continues those processes if they are still there, and otherwise opens a new sandbox from the
 * files, in a new box that takes the old one's id and place.
 */
#pragma once

#include "front/serve/server.h"

/* Lists the sandboxes that an earlier server left paused. Before any request is served. */
void asb_e2b_recall_paused(asb_server *server);

/* Starts the pauses and expiries that are due. It does not block. */
void asb_e2b_tend_paused(asb_server *server);

/* Resumes the sandbox unless it is running, and gives a reference to the running box. */
int asb_e2b_wake(asb_server *server, const char *id, uint64_t timeout_ms, asb_box **ret,
                 asb_error *err);

/* A reference to the running box, or NULL. One that asked for "autoResume" is resumed first. */
asb_box *asb_e2b_reach(asb_server *server, const char *id);

/* Ends a sandbox, running or paused, and removes its files. */
void asb_e2b_destroy(asb_server *server, const char *id);
