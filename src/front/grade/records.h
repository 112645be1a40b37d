/* Reading a data set's file: JSON Lines or one JSON array, either of which may be gzip. */
#pragma once

#include "base/json_document.h"

/* A failure's message gets the file's name and the record's place put before it. */
typedef int asb_record_fn(void *userdata, const asb_value *record, asb_error *err);

/* Calls `take` on each object in turn. `name` is for messages. */
int asb_records_read(int fd, const char *name, asb_record_fn *take, void *userdata, asb_error *err);
