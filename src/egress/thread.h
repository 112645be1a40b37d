/* Starting the threads that serve connections. */
#pragma once

#include <pthread.h>

/* Starts a joinable thread that blocks every signal: the host's handlers are not ours to run. */
int asb_thread_start(pthread_t *ret, void *(*run)(void *argument), void *argument);
