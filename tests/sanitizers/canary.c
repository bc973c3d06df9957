/* Commits the fault that its argument names, and exits with 1 as a refused run would. */
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static char *volatile block;
static volatile int number = INT_MAX;
static atomic_int is_written;

static void *write_number(void *unused)
{
    number = 0;
    atomic_store_explicit(&is_written, 1, memory_order_relaxed);
    return unused;
}

static void race(void)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, write_number, NULL) != 0)
        return;
    /* Relaxed, so the writes come in turn, and still nothing orders them. */
    while (atomic_load_explicit(&is_written, memory_order_relaxed) == 0)
        sched_yield();
    number = 1;
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    const char *fault = argv[argc - 1];

    block = malloc(1);
    if (strcmp(fault, "overrun") == 0)
        block[argc] = 0;
    if (strcmp(fault, "overflow") == 0)
        number += argc;
    if (strcmp(fault, "cast") == 0)
        number = (int)(number * 2.0);
    if (strcmp(fault, "race") == 0)
        race();
    /* Many, since a stale pointer on the stack hides one. */
    for (int i = 0; i < 9 && strstr(fault, "leak") != NULL; i++)
        block = malloc(1);
    free(block);
    return 1;
}
