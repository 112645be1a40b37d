/* Programs and Python projects from outside the system folders, as read-only mounts in a policy. */
#pragma once

#include "backend/backend.h"

/* Turns each --tool into mounts, variables and folders on the PATH. A second call adds nothing. */
int asb_tools_attach(asb_policy *policy, const asb_backend *backend, asb_error *err);

/* The same for the source of each editable install that the --python interpreter has. */
int asb_editables_attach(asb_policy *policy, const asb_backend *backend, asb_error *err);
