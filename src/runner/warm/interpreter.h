/* Driving CPython from inside its own process: start it once, then run one script in each fork. */
#pragma once

#include <stdbool.h>

/* Starts it as `python3 main.py` would, up to the point of reading the script. */
bool asb_interpreter_start(int argc, char **argv, const char *helper_source, const char *hash_seed);

/*
 * Imports the modules and gets ready to fork; no Python code may run in this process afterwards.
 * Returns what prepare() in template.py does, or NULL.
 */
const char *asb_interpreter_prepare(const char *preload, int own_fds);

/* In a fork: runs the script with these variables, and ends as the interpreter would. */
_Noreturn void asb_interpreter_run(const char *const *env);
