/* Making one of the plan's nodes in a root that is being built. */
#pragma once

#include "base/error.h"
#include "core/wire/plan.h"

/* The folder that the last node went into, which is our working directory. Most share one. */
typedef struct {
    int root_fd;
    const char *path; /* NULL when it must be looked up again */
    size_t length;
} node_place;

/* An O_PATH descriptor for `path`, with links resolved as they will be inside. */
int node_resolve(int root_fd, const char *path);

/* Whether it is a file or a link, and so takes no mount. */
bool node_is_leaf(const asb_node *node);

/* `given_fd` is the detached mount when it has been made already, and otherwise negative. */
int node_make(node_place *at, const asb_node *node, int given_fd);

/* The error for a node that could not be made. */
int node_explain(const asb_node *node, int code, asb_error *err);
