/* `box cp`: copies that name their destination as cp does. A folder that exists takes the copy. */
#pragma once

#include "sandbox/sandbox.h"

int asb_box_copy_in(asb_sandbox *sandbox, const char *local, const char *path, asb_error *err);

/* Regular files and folders only: each other thing is left out, with a warning. */
int asb_box_copy_out(asb_sandbox *sandbox, const char *path, const char *local, asb_error *err);

int asb_box_copy_across(asb_sandbox *from, const char *from_path, asb_sandbox *to,
                        const char *to_path, asb_error *err);
