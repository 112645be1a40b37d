/* Which of the host's ids a container's ids are, on an engine that maps them. */
#pragma once

#include <jansson.h>

#include "backend/mounts.h"

/* From `host.idMappings` in `podman info`. */
asb_id_maps asb_ids_of_rootless_podman(const json_t *mappings);

/* Docker does not say. This is how RootlessKit maps them for an engine that the caller started. */
asb_id_maps asb_ids_of_rootless_docker(void);

/* With userns-remap, the name of the engine's data folder is root's "UID.GID" on the host. */
asb_id_maps asb_ids_of_remapped_docker(const char *data_folder);
