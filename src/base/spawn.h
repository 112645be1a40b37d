/* Starting other programs without forking the host. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/buf.h"

typedef struct {
    pid_t pid;  /* 0 when there is none */
    int pid_fd; /* readable once it has ended; -1 where the kernel has no pidfds */
} asb_child;

/*
 * The child gets fds[i] as its descriptor i (-1: /dev/null) and no others, default signal
 * dispositions, an empty signal mask and a session of its own, so Ctrl-C reaches only the caller.
 */
typedef struct {
    const char *path; /* NULL: look for argv[0] on the caller's PATH */
    const char *const *argv;
    const char *const *envp; /* NULL: the caller's environment */
    const int *fds;
    size_t fd_count; /* at most 16; those missing below 3 are /dev/null */
} asb_spawn_request;

int asb_spawn(const asb_spawn_request *request, asb_child *ret);

/*
 * Waits up to `timeout_ms` (-1: no bound) and reaps it. Returns its exit code, 128+N after signal
 * N, -ETIMEDOUT while it runs, or -ECHILD when there is none or the host has reaped it.
 */
int asb_child_wait(asb_child *child, int timeout_ms);
void asb_child_signal(const asb_child *child, int signal);

/* Waits up to `patience_ms`, then kills it and its process group. Returns as asb_child_wait(). */
int asb_child_finish(asb_child *child, int patience_ms);

/* A command that runs to its end, such as `docker inspect`. Either buffer may be NULL. */
typedef struct {
    const char *const *argv;
    const char *const *envp;
    const void *input;
    size_t input_size;
    int timeout_ms;        /* 0: 60 seconds */
    asb_buf *out, *errors; /* each keeps the first 4 MiB */
} asb_command;

/* Returns its exit code, or -ENOENT when it is not installed, -ETIMEDOUT and so on. */
int asb_command_run(const asb_command *command);

/* Finds an executable in a list's absolute folders (NULL: the caller's PATH). 0 or -ENOENT. */
int asb_find_program(const char *name, const char *search_path, char ret_path[PATH_MAX]);
