/*
 * The way into a template. This object is preloaded into the user's own `python3 main.py` and takes
 * the place of its main(), so the command line, the executable and the start-up are a cold start's.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "core/slot/template.h"
#include "runner/warm/interpreter.h"
#include "runner/warm/protocol.h"

typedef int main_fn(int argc, char **argv, char **envp);
typedef int start_fn(main_fn *main, int argc, char **argv, void *, void *, void *, void *);

/* NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*) */
__attribute__((visibility("default"))) start_fn __libc_start_main;

/* The host put it last, so that it leaves no gap in /proc/self/environ. */
static void forget_preload_variable(void)
{
    for (char **entry = environ; *entry; entry++) {
        if (!entry[1] && asb_streq(*entry, WARM_PRELOAD_VARIABLE)) {
            memset(*entry, 0, strlen(*entry));
            *entry = NULL;
            return;
        }
    }
}

/* Python decides as it starts how to treat each stream, so ours must be of the jobs' kind. */
static bool replace_input_with_pipe(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    const bool replaced = dup2(ends[0], STDIN_FILENO) >= 0;
    close(ends[0]);
    close(ends[1]);
    return replaced;
}

static void run_job(const asb_exec *exec, int report_fd)
{
    close(report_fd);
    asb_interpreter_run(asb_strv_items(&exec->env));
}

static int template_main(int argc, char **argv, char **envp)
{
    (void)envp;
    forget_preload_variable();
    fcntl(SLOT_TEMPLATE_FD, F_SETFD, FD_CLOEXEC);

    static uint8_t brief[SLOT_PACKET_MAX];
    const ssize_t size = recv(SLOT_TEMPLATE_FD, brief, sizeof brief, 0);
    asb_reader in = { brief, size < 0 ? 0 : (size_t)size, false };
    const uint32_t flags = asb_get_u32(&in);
    const char *helper_source = asb_get_str(&in);
    const char *preload = asb_get_str(&in);
    const char *hash_seed = asb_get_str(&in);
    if (in.failed)
        _exit(EXIT_FAILURE);
    if (!(flags & WARM_INPUT_IS_FILE) && !replace_input_with_pipe())
        _exit(EXIT_FAILURE);

    if (!asb_interpreter_start(argc, argv, helper_source, hash_seed))
        _exit(EXIT_FAILURE);
    const char *report = asb_interpreter_prepare(preload, SLOT_TEMPLATE_FD + 1);
    if (!report)
        _exit(EXIT_FAILURE);
    if (flags & WARM_VOUCHED_FOR && slot_template_finish() < 0)
        _exit(EXIT_FAILURE);
    if (send(SLOT_TEMPLATE_FD, report, strlen(report), MSG_NOSIGNAL) < 0 || *report != WARM_READY)
        _exit(EXIT_FAILURE);
    slot_template_serve(run_job);
}

int __libc_start_main(main_fn *main, int argc, char **argv, void *init, void *fini, void *loader,
                      void *stack_end)
{
    (void)main;
    start_fn *start = (start_fn *)dlsym(RTLD_NEXT, "__libc_start_main");
    return start(template_main, argc, argv, init, fini, loader, stack_end);
}
