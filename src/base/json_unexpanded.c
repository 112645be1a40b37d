/* JSON strings for readers that would expand $NAME in them. */
#include "base/json_unexpanded.h"

#include "base/buf.h"

json_t *asb_json_unexpanded(const char *text)
{
    ASB_AUTO_BUF asb_buf doubled = { 0 };
    for (const char *c = text; *c; c++)
        asb_buf_add(&doubled, *c == '$' ? "$$" : c, *c == '$' ? 2 : 1);
    return doubled.failed ? NULL : json_string(asb_buf_str(&doubled));
}

json_t *asb_json_unexpanded_list(const char *const *words)
{
    json_auto_t *list = json_array();
    for (; *words; words++)
        if (json_array_append_new(list, asb_json_unexpanded(*words)) < 0)
            return NULL;
    return json_incref(list);
}
