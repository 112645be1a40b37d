/* The root file system that native, gvisor and microvm share, planned as a list of nodes. */
#pragma once

#include "core/plan/link.h"

/*
 * Plans the system folders (or --rootfs, or layers), /etc, /dev, /proc, /sys, /tmp, the working
 * directory, --python and --mount, and puts the interpreter's folder on the PATH in
 * link->setup.env.
 */
int asb_root_plan(const asb_spec *spec, asb_link *link, asb_root *ret, asb_error *err);

/* Whether what the program writes goes to overlays, and not to a tmpfs for each folder. */
bool asb_root_has_storage(const asb_spec *spec);

/* Refuses a host tree that holds a socket or FIFO or, if it will be writable, a setuid file. */
int asb_mount_inspect(const char *source, bool writable, asb_error *err);

/* Refuses a mount that a link in another mount would lead to some other place. */
int asb_mounts_check_nesting(const asb_policy *policy, asb_error *err);

/* A Python installation outside the system folders. */
typedef struct {
    char *executable; /* what to run; in a venv, the link and not its target */
    asb_strv paths;   /* the files and folders that it needs, each at its own path */
} asb_python;

int asb_python_locate(const char *given, asb_python *ret, asb_error *err);
void asb_python_free(asb_python *python);

/* Makes the folder part canonical, and leaves the last step, which may be a venv's link. */
int asb_canonical_folder(char path[PATH_MAX]);
