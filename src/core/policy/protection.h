/* The protections that a policy can ask for. Their names are the keys of a result's `enforced`. */
#pragma once

#include <stdint.h>

typedef enum {
    ASB_P_USER,         /* "user": not root on the host, nor inside unless asked */
    ASB_P_CAPABILITIES, /* "capabilities": none, or for root inside two over its own files */
    ASB_P_NO_NEW_PRIVS, /* "no_new_privs" */
    ASB_P_SECCOMP,      /* "seccomp": the system-call allow-list */
    ASB_P_SUPERVISOR,   /* "supervisor": the program cannot signal, starve or read the guest */
    ASB_P_ENVIRONMENT,  /* "environment": none of the caller's variables */
    ASB_P_USER_NS,      /* "user_namespace" */
    ASB_P_FILESYSTEM,   /* "filesystem": a private root without the host's files */
    ASB_P_READONLY,     /* "readonly_root" */
    ASB_P_DEV,          /* "dev": only harmless devices */
    ASB_P_PROC,         /* "proc": masked */
    ASB_P_PID_NS,       /* "pid_namespace" */
    ASB_P_NETWORK,      /* "network": loopback only */
    ASB_P_IPC_NS,       /* "ipc_namespace" */
    ASB_P_UTS_NS,       /* "uts_namespace" */
    ASB_P_CGROUP_NS,    /* "cgroup_namespace" */
    ASB_P_WORKSPACE,    /* "workspace": its size */
    ASB_P_TMP,          /* "tmp": its size, and noexec */
    ASB_P_MEMORY,       /* "memory" */
    ASB_P_CPUS,         /* "cpus" */
    ASB_P_PIDS,         /* "pids" */
    ASB_P_NOFILE,       /* "nofile" */
    ASB_P_FSIZE,        /* "fsize" */
    ASB_P_CPU_TIME,     /* "cpu_time" */
    ASB_P_WALL,         /* "wall": the deadline, and the end of all that the program started */
    ASB_P_OUTPUT,       /* "output": the cap on each stream */
    ASB_P_FILE_OUT,     /* "file_out": only regular files beneath the working directory */
    ASB_P_LSM,          /* "lsm": AppArmor or SELinux; never asked for, reported where applied */
    ASB_P_KERNEL,       /* "kernel": one of its own; never asked for, reported where applied */
    ASB_P_COUNT,
} asb_protection;

typedef uint32_t asb_protections;

#define ASB_BIT(index) ((uint32_t)1 << (index))
#define ASB_PROTECTIONS_ALL (ASB_BIT(ASB_P_COUNT) - 1)

const char *asb_protection_name(asb_protection protection);

/* The protection with this name, or ASB_P_COUNT. */
asb_protection asb_protection_find(const char *name);

/* The mechanism of each protection, in static strings. NULL is left out of a result. */
typedef struct {
    const char *by[ASB_P_COUNT];
} asb_enforced;
