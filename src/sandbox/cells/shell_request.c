/* Words what a lasting shell reads. See shell_request.h. */
#include "sandbox/cells/shell_request.h"

#include "base/embed.h"
#include "base/text.h"
#include "sandbox/cells/packet.h"

const char asb_shell_launcher[] =
    "command -v bash >/dev/null && exec bash --norc --noprofile --noediting +H +o history -i; "
    "exec sh -i";

void asb_shell_word_start(const uint8_t *marker, const char *state_path, asb_buf *out)
{
    const asb_embedded *program = asb_embedded_find("src/sandbox/cells/shell.sh");
    /* As escapes, so that a command that prints the shell's variables prints no marker. */
    asb_buf_add_str(out, "__asb_mark='");
    for (size_t i = 0; i < ASB_MARKER_SIZE; i++)
        asb_buf_printf(out, "\\%03o", marker[i]);
    asb_buf_add_str(out, "' __asb_file=");
    asb_buf_add_shell_word(out, state_path);
    asb_buf_add_str(out, "\n");
    asb_buf_add(out, program->data, program->size);
    asb_buf_add_str(out, "command . \"$__asb_file\"\n"
                         "__asb_send 'R\\0\\0%s' >&9; __asb_send 'R\\0\\0%s' >&8\n");
}

int asb_shell_check(const asb_job *job, asb_error *err)
{
    if (!job->language || !(asb_streq(job->language, "bash") || asb_streq(job->language, "sh")))
        return asb_usage(err, "set its code, in the language bash", "a shell runs shell code");
    if (memchr(asb_buf_str(&job->code), '\0', job->code.size))
        return asb_usage(err, "pass binary data as its input", "the command holds a NUL");
    if (job->stdin_fd >= 0 || job->stdin_open || job->tty || job->file_count ||
        job->files_out.count || asb_job_is_graded(job))
        return asb_usage(err, "run it as a command of its own",
                         "a shell's command takes no open input, terminal, files or cases");
    for (size_t i = 0; i < job->env.count; i++) {
        const char *entry = job->env.items[i];
        const size_t length =
            strspn(entry, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
        if (entry[length] != '=' || (*entry >= '0' && *entry <= '9'))
            return asb_usage(err, "use letters, digits and _", "a shell has no variable '%.*s'",
                             (int)strcspn(entry, "="), entry);
    }
    return 0;
}

void asb_shell_word_command(const asb_job *job, const char *workdir, const char *input_path,
                            asb_buf *out)
{
    asb_buf_add_str(out, "__asb_begin; ");
    if (job->cwd) {
        asb_buf_add_str(out, "cd 2>&9 -- ");
        if (*job->cwd != '/') {
            asb_buf_add_shell_word(out, workdir);
            asb_buf_add_str(out, "/");
        }
        asb_buf_add_shell_word(out, job->cwd);
        asb_buf_add_str(out, " && ");
    }
    for (size_t i = 0; i < job->env.count; i++) {
        const char *entry = job->env.items[i], *value = strchr(entry, '=') + 1;
        asb_buf_add(out, entry, (size_t)(value - entry));
        asb_buf_add_shell_word(out, value);
        asb_buf_add_str(out, " ");
    }
    /* One quoted word, so that an open quote or here-document cannot swallow what follows. */
    asb_buf_add_str(out, "command eval ");
    asb_buf_add_shell_word(out, asb_buf_str(&job->code));
    asb_buf_add_str(out, " 2>&9 >&8 8>&- 9>&- <");
    asb_buf_add_shell_word(out, input_path);
    asb_buf_add_str(out, ASB_SHELL_END_LINE);
}
