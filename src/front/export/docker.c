/* `export docker`: a comment, then one `docker run` line for a POSIX shell. */
#include "backend/docker/container.h"
#include "backend/mounts.h"
#include "base/text.h"
#include "front/export/export.h"

/* "--name value" is how people write these, and what they search for. */
static void add_flag(asb_buf *out, const char *flag)
{
    size_t name_length = strcspn(flag, "=");
    asb_buf_printf(out, " %.*s", (int)name_length, flag);
    if (flag[name_length]) {
        asb_buf_add_str(out, " ");
        asb_buf_add_shell_word(out, flag + name_length + 1);
    }
}

/* An engine that cannot make the mounts beneath a folder read-only too refuses the option. */
static int add_mount(const asb_mount *mount, asb_strv *flags, asb_error *err)
{
    char nested[PATH_MAX];
    const int has_nested = asb_mount_find_writable_beneath(mount, nested, err);
    if (has_nested < 0)
        return has_nested;
    if (has_nested)
        asb_container_mount_recursively(mount, flags);
    else
        asb_container_mount(mount, false, flags);
    return 0;
}

int asb_export_docker(const asb_policy *policy, const char *const *command, asb_buf *out,
                      asb_error *err)
{
    ASB_AUTO_STRV asb_strv flags = { 0 };
    int r = asb_container_unsupervised_flags(policy, &flags, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < policy->mount_count; i++) {
        r = add_mount(&policy->mounts[i], &flags, err);
        if (r < 0)
            return r;
    }
    asb_strv_add(&flags, "--entrypoint=");
    if (flags.failed)
        return asb_no_memory(err);

    asb_export_preface(policy, "`docker run`", out);
    asb_container_gaps(policy, out);
    asb_buf_add_str(out, "docker run --rm -i");
    for (size_t i = 0; i < flags.count; i++)
        add_flag(out, flags.items[i]);
    asb_buf_add_str(out, " ");
    asb_buf_add_shell_word(out, policy->image ? policy->image : ASB_DEFAULT_IMAGE);
    for (const char *const *word = command; word && *word; word++) {
        asb_buf_add_str(out, " ");
        asb_buf_add_shell_word(out, *word);
    }
    asb_buf_add_str(out, command ? "\n" : " python3 -\n");
    return 0;
}
