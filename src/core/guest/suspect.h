/* Telling which command of an open sandbox is to blame when a limit that all share is reached. */
#pragma once

#include "core/guest/processes.h"

/* The host has given this command work: it is about to start, or has been sent input. */
void guest_suspect_name(const guest *g, const guest_tree *tree);

/* Notes what each command has used since the last call. Returns whether any has run. */
bool guest_suspects_weigh(const guest *g);

/* Does so between two looks as well, if memory is running out. Returns when to call again. */
uint64_t guest_suspects_glance(const guest *g, uint64_t now);

/* The suspect if it has run lately, or else the busiest command. False if none has run. */
bool guest_suspect_find(guest_tree *ret);

/* Whether this command may have filled a folder just now. */
bool guest_suspect_may_have_written(const guest *g, const guest_tree *tree);
