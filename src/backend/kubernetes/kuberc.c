/*
 * Turns the kuberc off, unless it limits the credential plug-ins that kubectl may run. That guard
 * is not ours to lift, so there the file stays on and the flags that matter are spelled out.
 * Aliases need nothing: kubectl lets none take the name of one of its own commands.
 */
#include "backend/kubernetes/kuberc.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/path.h"

/* kubectl's own defaults. Not for every call, because a kubectl before 1.29 lacks some. */
static const struct {
    const char *verb;
    const char *flags[9];
} plain_defaults[] = {
    { "apply",
      { "--dry-run=none", "--server-side=false", "--force-conflicts=false", "--prune=false",
        "--selector=" } },
    { "attach", { "--tty=false" } },
    { "auth", { "--quiet=false", "--list=false", "--all-namespaces=false" } },
    { "create", { "--dry-run=none", "--edit=false", "--save-config=false", "--selector=" } },
    { "delete",
      { "--interactive=false", "--dry-run=none", "--all=false", "--all-namespaces=false",
        "--force=false", "--now=false", "--grace-period=-1", "--wait=true" } },
    { "get", { "--all-namespaces=false", "--watch=false", "--watch-only=false", "--selector=" } },
};

/* In doubt it says yes, and kubectl reports what is wrong with the file. */
static bool guards_credentials(void)
{
    const char *path = secure_getenv("KUBERC");
    const bool is_named = path && *path;
    if (is_named && asb_streq(path, "off"))
        return false;
    char usual[PATH_MAX];
    if (!is_named) {
        const char *home = secure_getenv("HOME");
        if (!home || asb_path_format(usual, "%s/.kube/kuberc", home) < 0)
            return false;
        path = usual;
    }
    ASB_AUTO_BUF asb_buf text = { 0 };
    int r = asb_read_file(AT_FDCWD, path, ASB_MIB, &text);
    if (r < 0)
        return is_named || access(path, F_OK) == 0;
    return strcasestr(asb_buf_str(&text), "credentialPlugin");
}

int asb_kubectl_line_make(const char *const *argv, asb_kubectl_line *line)
{
    asb_strv_extend(&line->envp, (const char *const *)environ);
    asb_strv_add_all(&line->argv, argv[0], argv[1]);
    const char *const *rest = argv + 2;
    if (guards_credentials()) {
        /* After the operands, which may name a subcommand. Of a repeated flag, the last counts. */
        for (; *rest && **rest != '-'; rest++)
            asb_strv_add(&line->argv, *rest);
        for (size_t i = 0; i < ASB_COUNT(plain_defaults); i++)
            if (asb_streq(plain_defaults[i].verb, argv[1]))
                asb_strv_extend(&line->argv, plain_defaults[i].flags);
    } else {
        asb_strv_put_env(&line->envp, "KUBERC=off");
    }
    asb_strv_extend(&line->argv, rest);
    return line->argv.failed || line->envp.failed ? -ENOMEM : 0;
}

void asb_kubectl_line_free(asb_kubectl_line *line)
{
    asb_strv_free(&line->argv);
    asb_strv_free(&line->envp);
}
