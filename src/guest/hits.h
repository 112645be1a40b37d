/* The record of which limits were hit, for those who enforce one outside limits.c. */
#pragma once

#include "guest/guest.h"

/* Adds an ASB_HIT_* to every running command. */
void guest_note_hit(guest *g, uint32_t hit);
