/* Arranging a template's memory so that a fork takes few page faults, which are most of its cost.
 */
#pragma once

#include <stdbool.h>

/*
 * Has each fork inherit the page tables of the code that is loaded now. False if that has left some
 * of it writable.
 */
bool asb_pages_pass_on_code(void);

/* Has a fork's first objects lie together in fresh memory. Call it after the last allocation. */
void asb_pages_compact_heaps(void);
