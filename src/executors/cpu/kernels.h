/* The loops that copy, read, write and sum on one core, for each kind of vector unit. */
#ifndef TB_EXECUTORS_CPU_KERNELS_H
#define TB_EXECUTORS_CPU_KERNELS_H

#include "tb_transfer.h"

#include <stdint.h>

/** Addresses and the size are multiples of 4, and all destinations are aligned alike. */
struct tb_cpu_job {
    const unsigned char *srcs[TB_MAX_SRCS];
    unsigned char *dsts[TB_MAX_DSTS];
    int num_srcs, num_dsts;
    size_t num_bytes;
    bool streaming; /* the data will not stay in the caches, so stores may go round them */
};

/** @return with no destination, the XOR of every word, which no compiler can know without reading
 */
typedef uint32_t tb_cpu_kernel(const struct tb_cpu_job *job);

enum tb_cpu_vectors {
    TB_CPU_PORTABLE,
    TB_CPU_AVX2,
    TB_CPU_AVX512
};

/** NULL if this processor lacks them. */
tb_cpu_kernel *tb_cpu_kernel_for(enum tb_cpu_vectors vectors);

tb_cpu_kernel *tb_cpu_best_kernel(void);

#endif
