#include "platform/ranks/mpi_transport.h"

tb_status tb_mpi_open(struct tb_job *job, const RankOptions *options, struct tb_error *err)
{
    (void)job;
    return tb_error_set(err, TB_ERR_UNSUPPORTED, "there is no %s module yet", options->mpiModule);
}
