/* Where symbolic links lead, for the `symlinkTarget` of the entries that describe them. */
#pragma once

#include "front/serve/e2b/boxes.h"

/* Each leaves the member out when the sandbox cannot tell. The first takes a folder's listing. */
void asb_links_add_to_listing(asb_box *box, json_t *entries);

/* For the description of one path, which is that of the target if the path is a link. */
void asb_links_add_to_entry(asb_box *box, json_t *entry);
