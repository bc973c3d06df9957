/* Preloaded to prove that bench/endurance.py can fail: it leaks one of everything that is watched.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <unistd.h>

#define QUEUES_PER_LEAK 16

int ibv_destroy_cq(void *cq);

static void *sleep_for_ever(void *unused)
{
    for (;;)
        pause();
    return unused;
}

/* The queue and its memory stay. A thread's stack is also a mapping. */
int ibv_destroy_cq(void *cq)
{
    static atomic_int num_calls;
    pthread_t thread;

    if (++num_calls % QUEUES_PER_LEAK != 0)
        return 0;
    return open("/dev/null", O_RDONLY | O_CLOEXEC) < 0 ||
           pthread_create(&thread, NULL, sleep_for_ever, cq) != 0;
}
