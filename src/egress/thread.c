/* Starting the threads that serve connections. */
#include "egress/thread.h"

#include <signal.h>

int asb_thread_start(pthread_t *ret, void *(*run)(void *argument), void *argument)
{
    sigset_t all;
    sigset_t saved;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int r = pthread_create(ret, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return -r;
}
