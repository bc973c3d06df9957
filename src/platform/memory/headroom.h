/* How much more host memory this process can touch before the kernel kills something. */
#ifndef TB_PLATFORM_MEMORY_HEADROOM_H
#define TB_PLATFORM_MEMORY_HEADROOM_H

#include <stdint.h>

struct tb_headroom {
    uint64_t num_bytes;     /* UINT64_MAX where the kernel does not say */
    const char *limited_by; /* such as "this host" */
};

/**
 * The least that the host, a NUMA node and this process's cgroups have left. Cached files count as
 * free, since the kernel drops them first.
 *
 * @param root what comes before "/proc" and "/sys"; "" for this system
 * @param os_node the kernel's number for the node, or -1 for any
 */
struct tb_headroom tb_headroom_find(const char *root, int os_node);

#endif
