/* The GPUs of this rank, through whichever runtime drives them. */
#ifndef TB_PLATFORM_GPU_GPUS_H
#define TB_PLATFORM_GPU_GPUS_H

#include "tb_context_options.h"
#include "tb_topology.h"

struct tb_gpus;

/**
 * Loads the first GPU module that finds a device, and fills the host's `gpuRuntime`, `numGpus` and
 * `gpus` (from malloc; all but `numaNode` and the closest NICs). Without one, @p gpus stays NULL
 * and `gpuProblem` gives each module's reason, which is not an error.
 *
 * @param gpus starts as NULL, and needs tb_gpus_close() even after a failure
 */
tb_status tb_gpus_open(const DeviceOptions *options, RankTopology *host, struct tb_gpus **gpus,
                       struct tb_error *err);

/** Takes NULL. */
void tb_gpus_close(struct tb_gpus *gpus);

#endif
