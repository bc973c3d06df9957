/* The threads of a launch, as fibers on the host. One launch runs at a time. */
#ifndef TB_TESTS_GPU_THREADS_H
#define TB_TESTS_GPU_THREADS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SIM_MAX_THREADS 1024

/** Addresses that the running kernel may use, and where the simulation keeps their bytes. */
struct sim_window {
    uintptr_t first;
    size_t size;
    unsigned char *view;
};

/** A kernel of the product, compiled for the host. */
struct sim_code {
    const char *name;
    unsigned max_threads;
    size_t argument_bytes;
    void (*run)(const void *arguments);
};

extern unsigned sim_block_index, sim_thread_index;

/** NULL if there is no such kernel. */
const struct sim_code *sim_find_code(const char *name);
/** Forgets the windows and the shared memory of the last launch. */
void sim_begin_kernel(unsigned shared_bytes);
/** The task that the running thread of a transfer kernel works on. */
unsigned sim_task_of_thread(const void *arguments);

/** @return false if a thread faulted */
bool sim_run_grid(const struct sim_code *code, const void *arguments, unsigned num_blocks,
                  unsigned num_threads);

/* For the running thread. */
void sim_barrier(void);
void sim_yield(void);
__attribute__((noreturn)) void sim_fault(const char *what, const void *address);
struct sim_window sim_window_of(const void *address, size_t size);
unsigned sim_count_clock_reading(void);
uint64_t sim_clock(void);
unsigned sim_xcc(void);
unsigned sim_cu(void);

#ifdef __cplusplus
}
#endif

#endif
