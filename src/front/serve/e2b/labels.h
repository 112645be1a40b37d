/*
 * What E2B calls a file's metadata. The server keeps it by path, with the file's time and size: it
 * follows the file calls, and lapses when a command changes the file.
 */
#pragma once

#include "front/serve/e2b/boxes.h"

/* An upload's X-Metadata-* headers, as an object. NULL after answering. */
json_t *asb_labels_read(asb_request *request, asb_box *box);

/* For a file that was just written. An empty object removes what it had. */
int asb_labels_set(asb_box *box, const char *path, json_t *labels, asb_error *err);

/* A reference to those of the file that `entry` describes, or NULL. */
json_t *asb_labels_get(asb_box *box, const char *path, const asb_entry *entry);

/* Follows a rename of a file or folder, or with a NULL `to` its removal. */
void asb_labels_move(asb_box *box, const char *from, const char *to);

/* All of them, for asb_box_new(). */
json_t *asb_labels_copy(asb_box *box);
