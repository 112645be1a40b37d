/* Starts and counts detached threads. */
#include "front/serve/tasks.h"

#include "front/serve/lock.h"

enum { THREAD_STACK = 2 << 20 };

typedef struct {
    asb_tasks *tasks;
    void (*work)(void *userdata);
    void *userdata;
} task;

static void *run_task(void *argument)
{
    const task own = *(task *)argument;
    free(argument);
    own.work(own.userdata);
    ASB_LOCK(&own.tasks->lock);
    if (--own.tasks->running == 0)
        pthread_cond_broadcast(&own.tasks->idle);
    return NULL;
}

int asb_tasks_start(asb_tasks *tasks, void (*work)(void *userdata), void *userdata)
{
    task *new_task = malloc(sizeof *new_task);
    if (!new_task)
        return -ENOMEM;
    *new_task = (task){ tasks, work, userdata };

    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    ASB_LOCK(&tasks->lock);
    int problem = pthread_create(&thread, &attributes, run_task, new_task);
    pthread_attr_destroy(&attributes);
    if (problem)
        free(new_task);
    else
        tasks->running++;
    return -problem;
}

void asb_tasks_wait(asb_tasks *tasks)
{
    ASB_LOCK(&tasks->lock);
    while (tasks->running)
        pthread_cond_wait(&tasks->idle, &tasks->lock);
}
