#include "platform/ranks/mpi_runtime.h"

#include "platform/clock.h"
#include "platform/ranks/thread.h"

#include <semaphore.h>
#include <unistd.h>

#define POLL_USEC 2000

/* Static, because MPI is, and because a thread that was given up on may still write here. */
static struct {
    const struct tb_mpi_ops *ops;
    pthread_t thread;
    sem_t may_finalize;
    atomic_bool has_started;
    atomic_bool has_ended;
    int rank;
    int num_ranks;
    struct tb_error init_error;
} runtime;

static void *run_mpi(void *unused)
{
    tb_status status = runtime.ops->init(&runtime.rank, &runtime.num_ranks, &runtime.init_error);

    runtime.has_started = true;
    if (status == TB_OK) {
        while (sem_wait(&runtime.may_finalize) != 0)
            continue;
        runtime.ops->finalize();
    }
    runtime.has_ended = true;
    return unused;
}

static tb_status await(struct tb_job *job, const atomic_bool *done, const char *call,
                       struct tb_error *err)
{
    int64_t deadline_ns = tb_clock_now_ns() + job->timeout_ns;

    while (!*done) {
        TB_TRY(tb_job_keep_alive(job, err));
        if (tb_clock_now_ns() >= deadline_ns)
            return tb_error_set(err, TB_ERR_RANKS,
                                "%s on %s did not return within %g s (TB_TIMEOUT_SEC); it waits "
                                "for every rank, and MPI does not say which is missing",
                                call, job->host, tb_job_timeout_sec(job));
        usleep(POLL_USEC);
    }
    return TB_OK;
}

tb_status tb_mpi_runtime_stop(struct tb_job *job, struct tb_error *err)
{
    sem_post(&runtime.may_finalize);
    return await(job, &runtime.has_ended, "MPI_Finalize", err);
}

/* A library that does not know its launcher makes each task a job of one rank. */
static tb_status check_fit(struct tb_job *job, const RankOptions *options, struct tb_error *err)
{
    if ((options->numRanks == 0 || options->numRanks == runtime.num_ranks) &&
        (options->rank < 0 || options->rank == runtime.rank))
        return TB_OK;
    TB_TRY(tb_mpi_runtime_stop(job, err));
    return tb_error_set(
        err, TB_ERR_UNSUPPORTED,
        "the %s module does not fit %s: it takes task %d for rank %d of a job of %d",
        options->mpiModule, options->launcher != NULL ? options->launcher : "the launcher",
        options->rank, runtime.rank, runtime.num_ranks);
}

tb_status tb_mpi_runtime_start(struct tb_job *job, const RankOptions *options,
                               const struct tb_mpi_ops **ops, struct tb_error *err)
{
    const struct tb_module_header expected = {TB_MPI_OPS_VERSION, sizeof **ops};

    if (runtime.ops != NULL || options->mpiModule == NULL)
        return tb_error_set(err, TB_ERR_INVALID,
                            "MPI needs the name of a module, and starts only once in a process");
    *ops = runtime.ops = tb_module_load(options->mpiModule, expected, TB_MODULE_GLOBAL, err);
    if (runtime.ops == NULL)
        return err->status;
    sem_init(&runtime.may_finalize, 0, 0);
    TB_TRY(tb_ranks_start_thread(run_mpi, NULL, &runtime.thread, err));
    pthread_detach(runtime.thread);
    TB_TRY(await(job, &runtime.has_started, "MPI_Init", err));
    if (runtime.init_error.status != TB_OK) {
        *err = runtime.init_error;
        return err->status;
    }
    TB_TRY(check_fit(job, options, err));
    return tb_job_set_ranks(job, runtime.rank, runtime.num_ranks, err);
}
