/* The inside of a tb_numa, for the files of this directory. */
#ifndef TB_PLATFORM_TOPOLOGY_NODES_H
#define TB_PLATFORM_TOPOLOGY_NODES_H

#include "tb_topology.h"

#include <hwloc.h>

struct tb_numa_node {
    hwloc_obj_t object;
    hwloc_bitmap_t allowed_cpus;
    hwloc_obj_t *threads; /* the allowed ones, in the order in which to give them work */
    int num_threads;
};

struct tb_numa {
    hwloc_topology_t hwloc;
    hwloc_bitmap_t allowed_cpus;
    struct tb_numa_node nodes[TB_MAX_CPUS]; /* as RankTopology.cpus */
    int num_nodes;
};

static inline bool tb_numa_memory_allowed(const struct tb_numa *numa, int node)
{
    hwloc_obj_t object = numa->nodes[node].object;

    return hwloc_bitmap_isset(hwloc_topology_get_allowed_nodeset(numa->hwloc), object->os_index);
}

#endif
