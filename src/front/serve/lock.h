/* A mutex held until the end of the scope. */
#pragma once

#include <pthread.h>

#include "base/util.h"

static inline pthread_mutex_t *asb_scope_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void asb_scope_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

#define ASB_LOCK(mutex)                                                                            \
    ASB_AUTO(asb_scope_unlock)                                                                     \
    __attribute__((unused)) pthread_mutex_t *held_ = asb_scope_lock(mutex)
