/*
 * The way into a template. This object is preloaded into the user's own `python3 main.py` and takes
 * the place of its main(), so the command line, the executable and the start-up are a cold start's.
 */
#include <dlfcn.h>
#include <fcntl.h>

#include "core/guest/cpus.h"
#include "runner/warm/forker.h"
#include "runner/warm/interpreter.h"
#include "runner/warm/protocol.h"

typedef int main_fn(int argc, char **argv, char **envp);
typedef int start_fn(main_fn *main, int argc, char **argv, void *, void *, void *, void *);

/* NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*) */
__attribute__((visibility("default"))) start_fn __libc_start_main;

/* The launcher put it last, so that it leaves no gap in /proc/self/environ. */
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

static int template_main(int argc, char **argv, char **envp)
{
    (void)envp;
    forget_preload_variable();
    close(WARM_OBJECT_FD);
    fcntl(WARM_SOCKET_FD, F_SETFD, FD_CLOEXEC);

    asb_buf message = { 0 };
    int r = warm_receive(WARM_SOCKET_FD, &message);
    asb_reader in = { (const uint8_t *)message.data, message.size, r < 0 };
    const char *helper_source = asb_get_str(&in), *preload = asb_get_str(&in);
    uint32_t cpu_count = asb_get_u32(&in);

    /* Libraries size their thread pools as they are imported, so they must see a job's CPUs. */
    guest_cpus cpus = { 0 };
    sched_getaffinity(0, sizeof cpus.allowed, &cpus.allowed);
    if (in.failed || guest_cpus_pin(&cpus, cpu_count) < 0 ||
        !asb_interpreter_start(argc, argv, helper_source) ||
        warm_send(WARM_SOCKET_FD, &(char){ WARM_STARTED }, 1) < 0)
        _exit(1);
    const char *report = asb_interpreter_prepare(preload, WARM_SOCKET_FD + 1);
    if (!report || warm_send(WARM_SOCKET_FD, report, strlen(report)) < 0 || *report != WARM_READY)
        _exit(1);
    sched_setaffinity(0, sizeof cpus.allowed, &cpus.allowed);
    warm_serve();
}

int __libc_start_main(main_fn *main, int argc, char **argv, void *init, void *fini, void *loader,
                      void *stack_end)
{
    (void)main;
    start_fn *start = (start_fn *)dlsym(RTLD_NEXT, "__libc_start_main");
    return start(template_main, argc, argv, init, fini, loader, stack_end);
}
