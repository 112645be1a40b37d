/* Threads that outlive the request which started them, counted so that the server can wait. */
#pragma once

#include <pthread.h>

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t idle;
    unsigned running;
} asb_tasks;

#define ASB_TASKS_INIT ((asb_tasks){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0 })

/* 0, or a negative errno when `work` was not started. */
int asb_tasks_start(asb_tasks *tasks, void (*work)(void *userdata), void *userdata);
void asb_tasks_wait(asb_tasks *tasks);
