/* JSON strings for readers that would expand $NAME in them. */
#pragma once

#include <jansson.h>

/*
 * A string with each $ doubled, which is how Compose and Kubernetes are told to expand nothing.
 * NULL when memory runs out or the text is not UTF-8.
 */
json_t *asb_json_unexpanded(const char *text);

/* An array of those, from one that is ended by NULL. */
json_t *asb_json_unexpanded_list(const char *const *words);
