/* The steps over MPI's nonblocking collectives. */
#ifndef TB_PLATFORM_RANKS_MPI_TRANSPORT_H
#define TB_PLATFORM_RANKS_MPI_TRANSPORT_H

#include "platform/ranks/job.h"

/**
 * Starts MPI and becomes the job's transport.
 *
 * @retval TB_ERR_UNSUPPORTED the module is missing or does not fit the launcher; @p job is as
 * before
 */
tb_status tb_mpi_open(struct tb_job *job, const RankOptions *options, struct tb_error *err);

#endif
