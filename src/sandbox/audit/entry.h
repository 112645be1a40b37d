/* Building one audit entry out of bytes that nobody has checked. */
#pragma once

#include <jansson.h>

#include "base/strv.h"

/* Like asb_buf, it sets `failed` when memory runs out. */
typedef struct {
    const char *event;
    json_t *object;
    bool failed;
} asb_audit_entry;

/* An entry that holds the time and the event's name. Release its object afterwards. */
asb_audit_entry asb_audit_entry_start(const char *event);

/* Takes over `value`. NULL counts as a failure. */
void asb_audit_entry_set(asb_audit_entry *entry, const char *key, json_t *value);

/* Leaves the key out when `text` is NULL. */
void asb_audit_entry_text(asb_audit_entry *entry, const char *key, const char *text);

/* With `stop`, each item is cut at the first such character: NAME out of NAME=VALUE. */
void asb_audit_entry_list(asb_audit_entry *entry, const char *key, const asb_strv *list, char stop);

/* Sets KEY_bytes and KEY_sha256 and, unless `cap` is 0, KEY to the start and end of the text. */
void asb_audit_entry_content(asb_audit_entry *entry, const char *key, const char *data, size_t size,
                             size_t cap);

/* The entry as one line of ASCII, for free(), or NULL. */
char *asb_audit_entry_line(const asb_audit_entry *entry);
