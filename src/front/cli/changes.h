/* A review's changes and patch, shown to a person. The program chose the names and the bytes. */
#pragma once

#include <stdio.h>

#include "agent_sandbox/snapshot.h"

/* One line each: its kind, its path, and why it is not applied. */
void asb_changes_print(FILE *to, const asb_change *changes, size_t count);

/* Applies them, and lists what was written on `to`, unless NULL. What was left out is a warning. */
int asb_changes_apply(asb_sandbox *sandbox, unsigned flags, FILE *to, asb_error *err);

/* Exactly, or on a terminal with its control characters escaped. `mount` may be NULL. */
int asb_changes_print_diff(asb_sandbox *sandbox, const char *mount, FILE *to, asb_error *err);
