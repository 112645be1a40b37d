/* Building one audit entry. Every text is a JSON string, so none can end or start an entry. */
#include "sandbox/audit/entry.h"

#include <stdio.h>
#include <time.h>

#include "base/buf.h"
#include "base/sha256.h"
#include "core/policy/json.h"

asb_audit_entry asb_audit_entry_start(const char *event)
{
    asb_audit_entry entry = { .event = event, .object = json_object() };
    struct timespec now;
    struct tm utc;
    char seconds[32];

    clock_gettime(CLOCK_REALTIME, &now);
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    asb_audit_entry_set(&entry, "time", json_sprintf("%s.%06ldZ", seconds, now.tv_nsec / 1000));
    asb_audit_entry_text(&entry, "event", event);
    return entry;
}

void asb_audit_entry_set(asb_audit_entry *entry, const char *key, json_t *value)
{
    if (json_object_set_new(entry->object, key, value) < 0)
        entry->failed = true;
}

void asb_audit_entry_text(asb_audit_entry *entry, const char *key, const char *text)
{
    if (text)
        asb_audit_entry_set(entry, key, asb_json_text(text));
}

void asb_audit_entry_list(asb_audit_entry *entry, const char *key, const asb_strv *list, char stop)
{
    json_t *array = json_array();

    for (size_t i = 0; i < list->count; i++) {
        const char *item = list->items[i];
        if (json_array_append_new(array,
                                  asb_json_bytes(item, (size_t)(strchrnul(item, stop) - item))) < 0)
            entry->failed = true;
    }
    asb_audit_entry_set(entry, key, array);
}

static void set_suffixed(asb_audit_entry *entry, const char *key, const char *suffix, json_t *value)
{
    char name[64];

    snprintf(name, sizeof name, "%s_%s", key, suffix);
    asb_audit_entry_set(entry, name, value);
}

void asb_audit_entry_content(asb_audit_entry *entry, const char *key, const char *data, size_t size,
                             size_t cap)
{
    ASB_AUTO_BUF asb_buf shown = { 0 };
    char digest[ASB_SHA256_HEX];

    set_suffixed(entry, key, "bytes", json_integer((json_int_t)size));
    set_suffixed(entry, key, "sha256", json_string(asb_sha256_hex(digest, data, size)));
    if (cap == 0)
        return;
    if (size <= cap) {
        asb_audit_entry_set(entry, key, asb_json_bytes(data, size));
        return;
    }
    asb_buf_add(&shown, data, cap / 2);
    asb_buf_add_str(&shown, "\n[...]\n");
    asb_buf_add(&shown, data + size - cap / 2, cap / 2);
    asb_audit_entry_set(entry, key, shown.failed ? NULL : asb_json_bytes(shown.data, shown.size));
    set_suffixed(entry, key, "cut", json_true());
}

char *asb_audit_entry_line(const asb_audit_entry *entry)
{
    const size_t flags = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9);
    return entry->failed ? NULL : json_dumps(entry->object, flags);
}
