/* Python packages for a sandbox: --with and --requirements. */
#pragma once

#include "backend/backend.h"

/* Installs them if they are not cached, and adds their mount and variables to `policy`. */
int asb_packages_prepare(asb_policy *policy, const asb_backend *backend, int cancel_fd,
                         asb_error *err);

/* Whether asb_packages_prepare() may have to install, which takes far longer than a start. */
bool asb_packages_need_install(const asb_policy *policy, const asb_backend *backend);

/* What to install, and for which interpreter. */
typedef struct {
    const asb_policy *policy;
    const asb_backend *backend;
    asb_buf requirements; /* the file's bytes, read once so that key and install agree */
    int cancel_fd;
} asb_package_request;

/* packages.c: refuses a --with item that is no package or holds credentials, before it is shown. */
int asb_packages_check_names(const asb_policy *policy, asb_error *err);

/* index.c: whether a URL in the text has a user or a password. */
bool asb_packages_has_credentials(const char *text, size_t size);

/* store.c: gives the cache's folder for the request, which may not exist yet. */
int asb_packages_locate(const asb_package_request *request, char ret_path[PATH_MAX],
                        asb_error *err);

/* store.c: the same, installing into it first if need be. */
int asb_packages_fetch(const asb_package_request *request, char ret_path[PATH_MAX], asb_error *err);

/* installer.c: installs in a sandbox of its own, and writes the files to `folder`/site. */
int asb_packages_install(const asb_package_request *request, const char *folder, asb_error *err);

/* index.c: lets `installer` reach the caller's package index alone, and tells `job` of it. */
int asb_packages_allow_index(asb_policy *installer, asb_job *job, asb_error *err);

/* pip.c: sets the variables that make `pip install` write beneath the working directory. */
void asb_packages_configure_pip(asb_policy *policy, const asb_backend *backend);

/* pip.c: puts a folder at the end of the policy's PYTHONPATH. */
void asb_packages_extend_path(asb_policy *policy, const char *folder);
