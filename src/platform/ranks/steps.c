#include "platform/ranks/steps.h"

static void move_bytes(struct tb_bytes *from, struct tb_bytes *to)
{
    tb_bytes_release(to);
    *to = *from;
    *from = (struct tb_bytes){0};
}

static tb_status refuse_parts(struct tb_job *job, int rank, struct tb_error *err)
{
    tb_job_end(job, "%s sent a malformed message", tb_job_name(job, rank).text);
    return tb_job_keep_alive(job, err);
}

static tb_status pack(const struct tb_job *job, const struct tb_bytes *parts,
                      struct tb_bytes *packed, struct tb_error *err)
{
    for (int rank = 0; rank < job->num_ranks; rank++)
        TB_TRY(tb_parts_append(packed, rank, parts[rank].data, parts[rank].size, err));
    return TB_OK;
}

/* Spreads a list of parts from rank 0 over @p parts. */
static tb_status unpack(struct tb_job *job, struct tb_bytes *packed, struct tb_bytes *parts,
                        struct tb_error *err)
{
    struct tb_reader list = tb_reader_of(packed), part;
    int rank;

    while (list.left > 0) {
        if (!tb_parts_take(&list, job->num_ranks, &rank, &part))
            return refuse_parts(job, 0, err);
        TB_TRY(tb_bytes_append(&parts[rank], part.next, part.left, err));
    }
    tb_bytes_release(packed);
    return TB_OK;
}

/* A step in which this rank has nothing to do between the two halves. */
static tb_status round_trip(struct tb_job *job, enum tb_frame_kind kind, struct tb_error *err)
{
    TB_TRY(job->ops->inward(job, kind, err));
    return job->ops->outward(job, kind, err);
}

tb_status tb_step_gather(struct tb_job *job, GatherScope scope, const void *data, size_t size,
                         struct tb_bytes *parts, struct tb_error *err)
{
    enum tb_frame_kind kind =
        scope == GATHER_TO_ALL ? TB_FRAME_GATHER_TO_ALL : TB_FRAME_GATHER_TO_RANK_0;

    if (job->rank != 0) {
        TB_TRY(tb_bytes_append(&job->shared, data, size, err));
        TB_TRY(round_trip(job, kind, err));
        return parts != NULL ? unpack(job, &job->peers[0].received, parts, err) : TB_OK;
    }
    TB_TRY(job->ops->inward(job, kind, err));
    TB_TRY(tb_bytes_append(&parts[0], data, size, err));
    for (int rank = 1; rank < job->num_ranks; rank++)
        move_bytes(&job->peers[rank].received, &parts[rank]);
    if (scope == GATHER_TO_ALL)
        TB_TRY(pack(job, parts, &job->shared, err));
    return job->ops->outward(job, kind, err);
}

tb_status tb_step_broadcast(struct tb_job *job, struct tb_bytes *bytes, struct tb_error *err)
{
    if (job->rank == 0)
        TB_TRY(tb_bytes_append(&job->shared, bytes->data, bytes->size, err));
    TB_TRY(round_trip(job, TB_FRAME_BROADCAST, err));
    if (job->rank != 0)
        move_bytes(&job->peers[0].received, bytes);
    return TB_OK;
}

/* Turns one rank's parts, listed by receiver, into the receivers' parts, listed by sender. */
static tb_status route(struct tb_job *job, int sender, struct tb_error *err)
{
    struct tb_reader list = tb_reader_of(&job->peers[sender].received), part;
    int receiver;

    while (list.left > 0) {
        if (!tb_parts_take(&list, job->num_ranks, &receiver, &part))
            return refuse_parts(job, sender, err);
        TB_TRY(tb_parts_append(&job->peers[receiver].outgoing, sender, part.next, part.left, err));
    }
    tb_bytes_release(&job->peers[sender].received);
    return TB_OK;
}

tb_status tb_step_exchange(struct tb_job *job, const struct tb_bytes *outgoing,
                           struct tb_bytes *incoming, struct tb_error *err)
{
    struct tb_peer *hub = &job->peers[0];

    if (job->rank != 0) {
        TB_TRY(pack(job, outgoing, &job->shared, err));
        TB_TRY(round_trip(job, TB_FRAME_EXCHANGE, err));
        return unpack(job, &hub->received, incoming, err);
    }
    TB_TRY(pack(job, outgoing, &hub->received, err));
    TB_TRY(job->ops->inward(job, TB_FRAME_EXCHANGE, err));
    for (int sender = 0; sender < job->num_ranks; sender++)
        TB_TRY(route(job, sender, err));
    TB_TRY(unpack(job, &hub->outgoing, incoming, err));
    return job->ops->outward(job, TB_FRAME_EXCHANGE, err);
}
