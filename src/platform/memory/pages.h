/* Fresh pages of host memory. */
#ifndef TB_PLATFORM_MEMORY_PAGES_H
#define TB_PLATFORM_MEMORY_PAGES_H

#include "tb_error.h"

size_t tb_pages_round_up(size_t num_bytes);

/** Untouched, so that they can still be bound to a node, and huge if possible. For munmap(). */
tb_status tb_pages_map(size_t num_bytes, void **memory, struct tb_error *err);

#endif
