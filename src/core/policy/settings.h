/* The one table of settings, behind flags, profile files, JSON and --help. */
#pragma once

#include "core/policy/policy.h"
#include "core/policy/value.h"

typedef enum {
    ASB_SETTING_QUANTITY, /* uint64_t */
    ASB_SETTING_LIMIT,    /* uint64_t, where "none" is 0 */
    ASB_SETTING_SWITCH,   /* bool */
    ASB_SETTING_TEXT,     /* char * */
    ASB_SETTING_PATH,     /* char *, made absolute */
    ASB_SETTING_LIST,     /* asb_strv, one entry each time */
    ASB_SETTING_COMMAS,   /* asb_strv, entries parted by commas */
    ASB_SETTING_ENV,
    ASB_SETTING_USER,
    ASB_SETTING_MOUNT,
} asb_setting_type;

typedef struct {
    const char *name; /* NULL ends the table */
    asb_setting_type type;
    size_t offset; /* in asb_policy */
    const char *value_name, *help;
    asb_range range;
    int (*check)(const char *name, const char *value, asb_error *err);
    const char *keywords; /* for a path: the words, each between spaces, that name no file */
} asb_setting;

extern const asb_setting asb_settings[];

/* NULL when there is none. */
const asb_setting *asb_setting_find(const char *name);

/* Whether each use adds an entry, where other settings replace their value. */
bool asb_setting_repeats(const asb_setting *setting);

/* Sets it. Relative paths start at `folder`, or for NULL at the current directory. */
int asb_setting_apply(const asb_setting *setting, asb_policy *policy, const char *value,
                      const char *folder, asb_error *err);

static inline void *asb_setting_field(const asb_setting *setting, const asb_policy *policy)
{
    return (char *)policy + setting->offset;
}

/* The value of a quantity or a limit. */
static inline uint64_t asb_setting_number(const asb_setting *setting, const asb_policy *policy)
{
    return *(const uint64_t *)asb_setting_field(setting, policy);
}

/* `path` made absolute as a setting's would be, with ~/ for the home directory. */
int asb_setting_path(const char *path, const char *folder, char **ret, asb_error *err);

/* Reads LOCAL:INSIDE[:rw|:ro] or volume:NAME:INSIDE[:rw|:ro], and adds the mount. */
int asb_policy_parse_mount(asb_policy *policy, const char *text, const char *folder,
                           asb_error *err);

/* One entry of --publish. With no HOST_PORT, the host's port is the same. */
int asb_parse_published(const char *text, unsigned *ret_host_port, unsigned *ret_port,
                        asb_error *err);
