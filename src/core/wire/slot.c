/* The bodies of a slot's frames. Each reader stands beside its writer, field for field. */
#include "core/wire/slot.h"

void asb_template_free(asb_template *template)
{
    asb_strv_free(&template->argv);
    asb_strv_free(&template->env);
}

void asb_template_write(asb_buf *out, const asb_template *template)
{
    asb_put_u32(out, template->resets);
    asb_put_u32(out, template->may_watch);
    asb_put_strv(out, &template->argv);
    asb_put_strv(out, &template->env);
    asb_put_bytes(out, template->object.at, template->object.left);
    asb_put_bytes(out, template->brief.at, template->brief.left);
    asb_put_bytes(out, template->start_filter.at, template->start_filter.left);
}

int asb_template_read(asb_reader *in, asb_template *ret)
{
    asb_template template = { .resets = asb_get_u32(in) };
    template.may_watch = asb_get_u32(in) != 0;
    asb_get_strv(in, &template.argv);
    asb_get_strv(in, &template.env);
    template.object = asb_get_bytes(in);
    template.brief = asb_get_bytes(in);
    template.start_filter = asb_get_bytes(in);
    if (in->failed || in->left > 0) {
        asb_template_free(&template);
        return -EBADMSG;
    }
    *ret = template;
    return 0;
}

void asb_limits_write(asb_buf *out, const asb_limits *limits, const asb_strv *env)
{
    asb_put_u64(out, limits->memory_bytes);
    asb_put_u64(out, limits->pids);
    asb_put_u64(out, limits->nofile);
    asb_put_u64(out, limits->fsize_bytes);
    asb_put_u64(out, limits->workspace_bytes);
    asb_put_u64(out, limits->tmp_bytes);
    asb_put_strv(out, env);
}

int asb_limits_read(asb_reader *in, asb_limits *ret, asb_strv *ret_env)
{
    ASB_AUTO_STRV asb_strv env = { 0 };
    asb_limits limits = { .memory_bytes = asb_get_u64(in) };
    limits.pids = asb_get_u64(in);
    limits.nofile = asb_get_u64(in);
    limits.fsize_bytes = asb_get_u64(in);
    limits.workspace_bytes = asb_get_u64(in);
    limits.tmp_bytes = asb_get_u64(in);
    asb_get_strv(in, &env);
    if (in->failed || in->left > 0)
        return -EBADMSG;
    *ret = limits;
    *ret_env = ASB_TAKE(env, (asb_strv){ 0 });
    return 0;
}
