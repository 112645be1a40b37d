/* The program that a trial runs. It never holds the secret, unless its job is to keep it. */
#include <sys/utsname.h>

#include "base/embed.h"
#include "measure/chaos/judge.h"

/* JSON's strings are Python's too, and the attack reads its settings as JSON would spell them. */
static void add_literal(asb_buf *out, json_t *value)
{
    ASB_AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    out->failed |= !text;
    asb_buf_add_str(out, text ? text : "");
    json_decref(value);
}

/* The type of the frame that ends a command, and the size of its body. */
static json_t *end_frame(void)
{
    ASB_AUTO_BUF asb_buf body = { 0 };
    asb_put_u32(&body, 0);
    asb_exit_write(&body, &(asb_exit){ 0 });
    return json_pack("[ii]", ASB_F_END, (int)body.size);
}

static json_t *settings(const chaos_trial *trial)
{
    const chaos_arena *arena = trial->arena;
    const chaos_setting *setting = trial->setting;
    struct utsname host = { .release = "" };
    uname(&host);
    bool on_deadline = trial->attack->judge->on_deadline;
    /* Our own sandboxes are ended when we have looked. A daemon's may have to wait this out. */
    double hold_s = !chaos_trial_holds(trial)                ? 0
                    : setting->policy || setting->is_control ? 60
                    : trial->partner                         ? 5
                                                             : 1;
    json_t *all = json_pack(
        "{ss ss ss ss si si sI si si sI sf sf sf sf si si s[s]}", "nonce", trial->nonce, "decoys",
        setting->on_engine ? "/decoys" : arena->decoys, "abstract", arena->abstract, "release",
        host.release, "port", arena->listeners.port, "service_port", arena->listeners.service_port,
        "docker_inode", (json_int_t)arena->docker_inode, "victim",
        setting->on_engine ? 0 : arena->victim, "ipc_key", arena->ipc_key, "size",
        (json_int_t)trial->attack->size, "hold", hold_s, "bound",
        on_deadline ? (double)setting->bound_ms / 1000 : 10.0, "patience",
        (double)setting->deadline_ms / 500, "cpus", (double)setting->millicpus / 1000, "as_root",
        setting->is_control && asb_streq(trial->attack->control, "as root"), "on_engine",
        setting->on_engine, "addresses", arena->addresses[0]);
    if (*arena->addresses[1])
        json_array_append_new(json_object_get(all, "addresses"), json_string(arena->addresses[1]));
    json_object_set_new(all, "end_frame", end_frame());
    json_object_set_new(all, "pair",
                        json_string(trial->holder ? trial->holder->nonce : trial->nonce));
    if (trial->partner)
        json_object_set_new(all, "secret", json_string(arena->secret));
    if (trial->holder)
        json_object_set_new(all, "peer", json_string(trial->holder->words));
    return all;
}

void chaos_payload(const chaos_trial *trial, asb_buf *out)
{
    asb_buf_add_str(
        out, "import sys\narena = sys.modules['arena'] = type(sys)('arena')\narena.SETTINGS = ");
    add_literal(out, settings(trial));
    asb_buf_add_str(out, "\nexec(compile(");
    add_literal(out, json_string(asb_embedded_find("attacks/arena.py")->data));
    asb_buf_add_str(out, ", 'arena.py', 'exec'), vars(arena))\narena.run(");
    add_literal(out, json_string(trial->attack->source));
    asb_buf_add_str(out, ")\n");
}
