/* The steps over sockets: each rank sends one frame to rank 0, which answers when it has all. */
#ifndef TB_PLATFORM_RANKS_STAR_H
#define TB_PLATFORM_RANKS_STAR_H

#include "platform/ranks/job.h"
#include "platform/ranks/link.h"

/** Becomes the job's transport, with no connections yet: all that a job of one rank needs. */
tb_status tb_star_open(struct tb_job *job, struct tb_error *err);

/** Takes over @p link, which leads to the admitted peer @p rank. */
tb_status tb_star_attach(struct tb_job *job, int rank, struct tb_link *link, struct tb_error *err);

#endif
