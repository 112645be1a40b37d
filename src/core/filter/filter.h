/*
 * The system-call filter. libseccomp compiles each part at build time (src/core/filter/rules.c has
 * the rules); a run joins the parts that it needs into one program.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

typedef enum {
    ASB_FILTER_GUARD,      /* nothing may signal, limit or reschedule PID 1 */
    ASB_FILTER_SLOT_GUARD, /* nor limit PID 2, as which a slot's template sees the guest */
    ASB_FILTER_SELF_ONLY,  /* with no PID namespace: limits and scheduling apply to oneself only */
    ASB_FILTER_NO_SETID,   /* no setuid or setgid bit on files that outlive the sandbox */
    ASB_FILTER_NO_HIDDEN_MEMORY, /* with no memory cgroup: no memfd, System V IPC or big buffers */
    ASB_FILTER_KEEP_CPUS,        /* affinity is the CPU limit, so changing it does nothing */
    ASB_FILTER_NO_INET,          /* with no network namespace: no IP or netlink sockets */
    ASB_FILTER_NO_HOST_IPC,      /* with no namespaces: no System V IPC, file watches or xattrs */
    ASB_FILTER_NO_UNIX, /* where nothing else keeps them from the host's: Unix sockets but pairs */
    ASB_FILTER_NO_RESERVING, /* on disk: no call takes space faster than it could be written */
    ASB_FILTER_ONE_USER,     /* for root inside: changes of owner and of user appear to work */
    ASB_FILTER_ALLOW_LIST,   /* the profile's allow-list; the last part */
    ASB_FILTER_COUNT,
} asb_filter_part;

/*
 * Adds the program (struct sock_filter[]) for the parts whose bits (1 << part) are set. The calls
 * named in `allowed` (may be NULL) skip the allow-list, but no other part.
 */
int asb_filter_compose(uint32_t parts, const asb_strv *allowed, asb_buf *out, asb_error *err);

/* This architecture's number for a system call, or -1. */
int asb_syscall_number(const char *name);
