/* Changes and patches on their way from a holder to its client. */
#include "provision/snapshots/remote.h"

#include <stdio.h>

void asb_changes_write(asb_buf *out, const asb_change *changes, size_t count)
{
    asb_put_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        asb_put_str(out, changes[i].mount);
        asb_put_str(out, changes[i].path);
        asb_put_str(out, changes[i].left_out);
        asb_put_u32(out, changes[i].kind);
        asb_put_u32(out, changes[i].conflict);
    }
}

/* Nothing frees `left_out`, so it follows the path in one allocation. */
static bool read_change(asb_reader *in, asb_change *change)
{
    change->mount = strdup(asb_get_str(in));
    const char *path = asb_get_str(in);
    const char *left_out = asb_get_str(in);
    char *both;
    if (!change->mount || asprintf(&both, "%s%c%s", path, '\0', left_out) < 0)
        return false;
    change->path = both;
    if (*left_out)
        change->left_out = both + strlen(path) + 1;
    change->kind = asb_get_u32(in);
    change->conflict = asb_get_u32(in);
    return !in->failed && change->kind <= ASB_DELETED;
}

int asb_remote_changes(const asb_holder *holder, const asb_request *request, asb_change **ret,
                       size_t *ret_count, asb_error *err)
{
    ASB_AUTO_BUF asb_buf answer = { 0 };
    int r = asb_holder_ask(holder, request, &answer, err);
    if (r < 0)
        return r;

    asb_reader in = asb_answer_reader(&answer);
    const size_t count = asb_get_u32(&in);
    asb_change *changes = calloc(count + 1, sizeof *changes);
    if (!changes)
        return asb_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        if (!read_change(&in, &changes[i])) {
            asb_changes_free(changes, i + 1);
            return asb_fail(err, -EBADMSG, NULL, "cannot read the list of changes");
        }
    }
    *ret = changes;
    *ret_count = count;
    return 0;
}

int asb_remote_diff(const asb_holder *holder, const char *mount, char **ret_text, size_t *ret_size,
                    asb_error *err)
{
    ASB_AUTO_BUF asb_buf patch = { 0 };
    int r = asb_holder_ask(holder, &(asb_request){ ASB_ASK_DIFF, mount }, &patch, err);
    if (r < 0)
        return r;
    const size_t size = patch.size;
    char *text = asb_buf_take(&patch);
    if (!text)
        return asb_no_memory(err);
    *ret_text = text;
    *ret_size = size;
    return 0;
}
