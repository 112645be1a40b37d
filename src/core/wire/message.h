/* The bodies of the frames that carry more than a number or two. */
#pragma once

#include "core/wire/frame.h"

/* What the guest does for itself. A back end sets those that its boundary leaves undone. */
enum {
    ASB_SETUP_SEAL = 1 << 0,         /* authenticate frames: the program can reach the stream */
    ASB_SETUP_SHIELD = 1 << 1,       /* make the guest non-dumpable */
    ASB_SETUP_NO_NEW_PRIVS = 1 << 2, /* for each command */
    ASB_SETUP_DROP_CAPS = 1 << 3,    /* for each command */
    ASB_SETUP_CGROUP_NS = 1 << 4,    /* a cgroup namespace for each command */
    ASB_SETUP_TEMP_WORKDIR =
        1 << 5, /* workdir is NEW/NAME: make it and NEW/tmp; remove NEW at the end */
    ASB_SETUP_OWN_CGROUP = 1 << 6,     /* read the counters in /sys/fs/cgroup, as in a container */
    ASB_SETUP_WATCH_MEMORY = 1 << 7,   /* poll memory, and kill the largest process when over */
    ASB_SETUP_WATCH_PIDS = 1 << 8,     /* poll the task count, and kill a command when over */
    ASB_SETUP_WATCH_DISK = 1 << 9,     /* poll the working directory's size, likewise */
    ASB_SETUP_INHERIT_ENV = 1 << 10,   /* the guest's own variables (an image's) win over `env` */
    ASB_SETUP_ONE_SHOT = 1 << 11,      /* when a command ends, so does every process */
    ASB_SETUP_LEAVE_ORPHANS = 1 << 12, /* for controls: end nothing that a command left behind */
    ASB_SETUP_NAIVE_FILES = 1 << 13,   /* for controls: file calls drop their guards */
    ASB_SETUP_WATCH_HIDDEN = 1 << 14,  /* with WATCH_MEMORY: count what guest/hidden.h finds */
    ASB_SETUP_GATE_FILES = 1 << 15,    /* measure a polled workspace before a file is created */
    ASB_SETUP_WATCH_STORAGE = 1 << 20, /* poll the size of a storage that is on disk */
};

enum { ASB_PORTS_MAX = 16 };

/* Under ASB_SETUP_INHERIT_ENV, an image's own PATH takes the place of this part of ours. */
#define ASB_SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Where a mount is the working directory, a job's code and what is built from it go here. */
#define ASB_CODE_FOLDER "/.sandbox/code"

/* HELLO. A limit of 0 means none. */
typedef struct {
    uint32_t flags;
    uint8_t key[ASB_KEY_SIZE];
    const char *workdir;
    asb_strv env;
    uint64_t lifetime_ms;
    uint64_t silence_ms; /* end when the host has said nothing for this long */

    /* Resource limits for each command. `nproc` counts what the kernel counts: the guest too. */
    uint64_t nofile, fsize_bytes, stack_bytes, nproc;
    uint32_t cpus;      /* pin commands to this many */
    uint32_t first_cpu; /* starting at this one of those allowed, counting from 1; 0: any */

    /* For ASB_SETUP_WATCH_*, and for telling which limit was hit. */
    uint64_t memory_bytes, pids, workspace_bytes;

    asb_buf filter;   /* struct sock_filter[], loaded in each command */
    asb_buf landlock; /* rules, in the form of wire/landlock.h, applied in each command */
    uint32_t port_count, ports[ASB_PORTS_MAX]; /* listen on these loopback ports */
} asb_setup;

void asb_setup_free(asb_setup *setup);
void asb_setup_write(asb_buf *out, const asb_setup *setup);
int asb_setup_read(asb_reader *in, asb_setup *ret); /* `workdir` points into the frame */

enum {
    ASB_EXEC_TTY = 1 << 0,
    ASB_EXEC_BY_HOST = 1 << 1,    /* start it with guest_host's spawn_by_host */
    ASB_EXEC_INPUT_FILE = 1 << 2, /* start at EOF, with all the DATA before it in a file as stdin */
};

/* EXEC */
typedef struct {
    uint32_t flags, rows, columns;
    uint64_t timeout_ms, grace_ms, cpu_time_ms;
    const char *cwd;
    asb_strv argv, env; /* `env` goes over the sandbox's */
} asb_exec;

void asb_exec_free(asb_exec *exec);
void asb_exec_write(asb_buf *out, const asb_exec *exec);
int asb_exec_read(asb_reader *in, asb_exec *ret);

/* The bits of a result's `limits_hit`. */
enum {
    ASB_HIT_WALL = 1 << 0,
    ASB_HIT_CPU_TIME = 1 << 1,
    ASB_HIT_MEMORY = 1 << 2,
    ASB_HIT_PIDS = 1 << 3,
    ASB_HIT_WORKSPACE = 1 << 4,
    ASB_HIT_FSIZE = 1 << 5,
    ASB_HIT_OUTPUT = 1 << 6,
    ASB_HIT_NETWORK = 1 << 7,
    ASB_HIT_TMP = 1 << 8, /* /tmp or /dev/shm: shown as "workspace", with a hint of its own */
};

/* The step at which a command failed to start. */
typedef enum { ASB_STEP_NONE, ASB_STEP_CONFINE, ASB_STEP_CWD, ASB_STEP_EXEC } asb_start_step;

/* The rest of a command's END. */
typedef struct {
    uint32_t failed_step;
    uint32_t code, signal, hits;
    uint32_t full_disks; /* ASB_HIT_WORKSPACE and ASB_HIT_TMP at its end, whoever filled them */
    uint64_t wall_ns, cpu_ns, peak_memory_bytes;
    uint64_t held_ns;   /* waiting for the caller to read, which is not in `wall_ns` */
    uint64_t queued_ns; /* after a timeout: ready to run, but without a CPU */
} asb_exit;

void asb_exit_write(asb_buf *out, const asb_exit *exit);
int asb_exit_read(asb_reader *in, asb_exit *ret);

typedef enum {
    ASB_FILE_PUT,     /* DATA and EOF follow */
    ASB_FILE_SYMLINK, /* to `other` */
    ASB_FILE_MKDIR,
    ASB_FILE_CLOSE_FOLDER, /* gives a folder that has been filled its time, or its mode */
    ASB_FILE_REMOVE,
    ASB_FILE_RENAME, /* to `other` */
    ASB_FILE_STAT,   /* one ENTRY */
    ASB_FILE_LIST,   /* an ENTRY for each name */
    ASB_FILE_READ,   /* one ENTRY and its DATA */
    ASB_FILE_GLOB,   /* an ENTRY for each match, and the DATA of each regular file; no links */
} asb_file_op;

enum {
    ASB_FILE_SET_MODE = 1 << 0, /* `mode` applies to what exists already, too */
    ASB_FILE_SET_TIME = 1 << 1, /* `modified_ns` applies */
    ASB_FILE_FORCE = 1 << 2,    /* PUT replaces a read-only file; MKDIR accepts a folder */
    ASB_FILE_OURS = 1 << 3,     /* PUT takes the name, and writes through no link or mount */
};

#define ASB_SIZE_UNKNOWN UINT64_MAX

/* The most that READ gives of a file outside the sandbox's own storage, such as one in a mount. */
#define ASB_READ_ELSEWHERE_MAX ASB_GIB

/* FILE */
typedef struct {
    uint32_t op, mode;
    const char *path, *other;
    /* PUT: its size. READ and GLOB: a file that would take the total past this is EFBIG. */
    uint64_t bytes;
    uint32_t flags;
    uint64_t modified_ns; /* an int64_t, since a file can be older than 1970 */
} asb_file_request;

void asb_file_request_write(asb_buf *out, const asb_file_request *request);
int asb_file_request_read(asb_reader *in, asb_file_request *ret);

/* ENTRY */
typedef struct {
    const char *name;
    uint32_t error; /* an errno when the file cannot be given */
    uint32_t mode;
    uint64_t size, modified_ns;
} asb_file_entry;

void asb_file_entry_write(asb_buf *out, const asb_file_entry *entry);
int asb_file_entry_read(asb_reader *in, asb_file_entry *ret);
