/*
 * Warm starts. A template is a Python interpreter that has started but has not read its script.
 * A warm job's sandbox is an ordinary native one, except that its user namespace lies inside the
 * template's, which lets a fork of the template enter it.
 *
 *   caller ─┬─ launcher ── template          in the sandbox's root; no filter, no limits
 *           │                 ┊ fork
 *           └─ keeper ── guest ── job        the fork, adopted by the guest
 *
 * The read-only part of the jobs' root is built once, and each job's namespace gets a copy of its
 * mounts.
 *
 * The guest sends the template a few descriptors and nothing else. The fork then waits for the
 * guest's order, confines itself as any command does, and only after that opens the job's script.
 */
#pragma once

#include <sched.h>

#include "core/wire/message.h"

/* The first byte on the stream of a launcher in mode "warm". Descriptors come with it. */
enum {
    WARM_BE_TEMPLATE =
        'T', /* the shared object. Then: a job's PLAN, its own, the command, the preparation */
    WARM_BE_JOB = 'J', /* the template's socket and the two namespaces. Then: its uid, PLAN */
};

/* The first byte of each report to the caller. */
enum {
    WARM_NAMESPACE = 'N', /* alone, with the two namespaces; the reports follow */
    WARM_STARTED = '.',
    WARM_READY = '+',       /* the loaded modules follow, with commas between */
    WARM_BAD_PRELOAD = '-', /* the reason follows */
    WARM_ENDED = '!',       /* likewise */
};

/* The template's user namespace, and a mount namespace of that one's with the jobs' shared root. */
enum { WARM_USER_NS, WARM_MOUNT_NS, WARM_NS_COUNT };

/* Where the template finds its socket and the shared object. */
enum { WARM_SOCKET_FD = 3, WARM_OBJECT_FD };
#define WARM_PRELOAD_VARIABLE "LD_PRELOAD=/proc/self/fd/4"

/* What comes with a guest's request, which is one byte. */
enum {
    WARM_REQUEST_USER_NS,
    WARM_REQUEST_PID_NS,
    WARM_REQUEST_REPLY,  /* takes an int: the fork's pid in the sandbox, or a negative errno */
    WARM_REQUEST_ORDER,  /* a socket, which only the fork reads */
    WARM_REQUEST_CGROUP, /* may be left out: a v2 cgroup for the fork to be born in */
    WARM_REQUEST_COUNT,
};

/* What comes with an order; those that do not apply are left out. */
enum {
    WARM_ORDER_STDIO,
    WARM_ORDER_REPORT = WARM_ORDER_STDIO + 3,
    WARM_ORDER_CGROUPS,
    WARM_ORDER_NAMESPACES = WARM_ORDER_CGROUPS + 4,
    WARM_ORDER_COUNT = WARM_ORDER_NAMESPACES + 4,
};

/* How the fork is to confine itself. A message follows: an asb_setup with its variables. */
typedef struct {
    uint32_t present; /* bit i: one of the descriptors belongs at index i */
    uint32_t uid, gid;
    int32_t tag_resource;
    uint64_t tag;
    cpu_set_t allowed_cpus;
} warm_order;

/* A message is its size and its bytes. Receiving replaces what `message` held. */
void warm_add_message(asb_buf *out, const void *data, size_t size);
int warm_send(int socket_fd, const void *data, size_t size);
int warm_receive(int socket_fd, asb_buf *message);

/* Bare bytes, with no SIGPIPE. */
int warm_send_all(int socket_fd, const char *data, size_t size);
