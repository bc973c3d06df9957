/* What the host gives each kernel. Plain C, laid out alike on the host and on every GPU. */
#ifndef TB_MODULES_KERNELS_ARGUMENTS_H
#define TB_MODULES_KERNELS_ARGUMENTS_H

#include <stdint.h>

#define TB_PATTERN_THREADS 256

/** tb_fill and tb_compare: word i of the buffer is word i % period of the tile. */
struct tb_pattern_arguments {
    uint32_t *words;
    uint64_t num_words;
    uint32_t *tile;
    uint64_t period;
    uint64_t num_threads;  /* in the whole grid */
    uint64_t *first_wrong; /* lowered to the index of each word that differs */
};

#endif
