/* How ranks find each other over sockets. Both sides attach their connections to the job's star. */
#ifndef TB_PLATFORM_RANKS_RENDEZVOUS_H
#define TB_PLATFORM_RANKS_RENDEZVOUS_H

#include "platform/ranks/job.h"

/** On rank 0: listens until every rank has joined, and no longer. */
tb_status tb_rendezvous_host(struct tb_job *job, const RankOptions *options, struct tb_error *err);

/** On the others: tries until rank 0 lets this rank in or refuses it. */
tb_status tb_rendezvous_join(struct tb_job *job, const RankOptions *options, struct tb_error *err);

#endif
