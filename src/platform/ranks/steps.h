/*
 * The steps of comm.h that carry bytes, over any transport. All pass through rank 0, so that the
 * connections of a job grow with its ranks and not with their square.
 */
#ifndef TB_PLATFORM_RANKS_STEPS_H
#define TB_PLATFORM_RANKS_STEPS_H

#include "platform/ranks/job.h"
#include "tb_context.h"

/** @param parts an empty string for each rank; NULL on a rank outside @p scope */
tb_status tb_step_gather(struct tb_job *job, GatherScope scope, const void *data, size_t size,
                         struct tb_bytes *parts, struct tb_error *err);

tb_status tb_step_broadcast(struct tb_job *job, struct tb_bytes *bytes, struct tb_error *err);

/** @param incoming an empty string for each rank */
tb_status tb_step_exchange(struct tb_job *job, const struct tb_bytes *outgoing,
                           struct tb_bytes *incoming, struct tb_error *err);

#endif
