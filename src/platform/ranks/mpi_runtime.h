/* Starts and ends MPI. Those calls block, so they get a thread that can be given up on. */
#ifndef TB_PLATFORM_RANKS_MPI_RUNTIME_H
#define TB_PLATFORM_RANKS_MPI_RUNTIME_H

#include "platform/ranks/job.h"
#include "platform/ranks/mpi_ops.h"

/**
 * Loads the module, starts MPI, and gives @p job its ranks. A process can do this only once.
 *
 * @retval TB_ERR_UNSUPPORTED the module is missing or does not fit the launcher
 */
tb_status tb_mpi_runtime_start(struct tb_job *job, const RankOptions *options,
                               const struct tb_mpi_ops **ops, struct tb_error *err);

/** Every rank must call it, with no collective under way. */
tb_status tb_mpi_runtime_stop(struct tb_job *job, struct tb_error *err);

#endif
