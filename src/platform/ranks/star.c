#include "platform/ranks/star.h"

#include "platform/clock.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

/* How long last words may take to get out. */
#define LINGER_NS TB_NS_PER_SEC

struct spoke {
    struct tb_link link;
    bool is_backed_up; /* and so watched for room to write */
    bool has_arrived;  /* its frame for the next step is in the three members below */
    enum tb_frame_kind kind;
    uint32_t flags;
    struct tb_bytes received;
    struct tb_bytes outgoing; /* what only this peer is sent */
};

struct star {
    struct spoke *spokes; /* like the job's peers */
    struct epoll_event *events;
    int epoll_fd;
    int num_arrived;
    int num_backed_up;
    struct tb_bytes shared; /* what every peer is sent, held once */
};

/* Rank 0 is no peer of its own. */
static int first_peer(const struct tb_job *job)
{
    return job->rank == 0 ? 1 : 0;
}

static void note_backlog(struct star *star, int rank)
{
    struct spoke *spoke = &star->spokes[rank];
    bool is_backed_up = spoke->link.num_queued > 0;
    struct epoll_event event = {EPOLLIN | (is_backed_up ? EPOLLOUT : 0), {.u32 = (uint32_t)rank}};

    if (is_backed_up == spoke->is_backed_up)
        return;
    spoke->is_backed_up = is_backed_up;
    star->num_backed_up += is_backed_up ? 1 : -1;
    if (spoke->link.is_open)
        epoll_ctl(star->epoll_fd, EPOLL_CTL_MOD, spoke->link.fd, &event);
}

static void star_send(struct tb_job *job, int rank, const struct tb_frame *frame)
{
    struct star *star = job->transport;
    struct tb_link *link = &star->spokes[rank].link;

    if (frame->kind == TB_FRAME_ALIVE && link->num_queued > 0)
        return;
    tb_link_send(link, *frame);
    note_backlog(star, rank);
}

static tb_status take_frames(struct tb_job *job, int rank, struct tb_error *err)
{
    struct star *star = job->transport;
    struct spoke *spoke = &star->spokes[rank];
    enum tb_frame_state state;
    struct tb_frame frame;

    while ((state = tb_link_take(&spoke->link, TB_FRAME_MAX_BODY, &frame)) == TB_FRAME_WHOLE) {
        if (!tb_frame_is_step(frame.kind)) {
            tb_job_hear(job, rank, &frame);
            continue;
        }
        if (spoke->has_arrived)
            return tb_error_set(err, TB_ERR_RANKS, "it took two steps at once");
        tb_bytes_release(&spoke->received);
        TB_TRY(tb_bytes_append(&spoke->received, frame.body, frame.size, err));
        spoke->kind = frame.kind;
        spoke->flags = frame.value;
        spoke->has_arrived = true;
        star->num_arrived++;
    }
    if (state == TB_FRAME_MALFORMED)
        return tb_error_set(err, TB_ERR_RANKS, "it sent a malformed message");
    return TB_OK;
}

static void drop(struct tb_job *job, int rank, const struct tb_error *cause)
{
    struct star *star = job->transport;
    struct tb_link *link = &star->spokes[rank].link;

    epoll_ctl(star->epoll_fd, EPOLL_CTL_DEL, link->fd, NULL);
    tb_link_close(link);
    note_backlog(star, rank);
    if (cause->status != TB_ERR_RANKS)
        tb_job_abandon(job, cause);
    else if (job->peers[rank].state != TB_PEER_LEFT && !job->leaving)
        tb_job_end(job, "%s is lost: %s", tb_job_name(job, rank).text, cause->message);
}

/* Gives each ready connection one turn, so that none can hold up the others. */
static void serve(struct tb_job *job, int wait_ms)
{
    struct star *star = job->transport;
    int num_ready = 0;
    struct tb_error err;

    if (job->num_ranks > 1)
        num_ready = epoll_wait(star->epoll_fd, star->events, job->num_peers, wait_ms);
    for (int i = 0; i < num_ready; i++) {
        int rank = (int)star->events[i].data.u32;
        struct tb_link *link = &star->spokes[rank].link;

        tb_link_flush(link);
        note_backlog(star, rank);
        if (star->events[i].events == EPOLLOUT)
            continue;
        job->peers[rank].heard_ns = tb_clock_now_ns();
        if (tb_link_read(link, &err) != TB_OK || take_frames(job, rank, &err) != TB_OK)
            drop(job, rank, &err);
    }
}

static void star_poll(struct tb_job *job)
{
    serve(job, 0);
}

static bool all_have_arrived(const struct tb_job *job)
{
    const struct star *star = job->transport;

    return star->num_arrived == job->num_peers - first_peer(job);
}

static bool all_is_sent(const struct tb_job *job)
{
    const struct star *star = job->transport;

    return star->num_backed_up == 0;
}

static tb_status wait_until(struct tb_job *job, bool (*is_done)(const struct tb_job *),
                            struct tb_error *err)
{
    while (!is_done(job)) {
        TB_TRY(tb_job_wait(job, err));
        if (!is_done(job))
            serve(job, job->tick_ms);
    }
    return TB_OK;
}

/* Waits for every peer's frame of this step, and ORs their flags into @p flags. */
static tb_status collect(struct tb_job *job, enum tb_frame_kind kind, uint32_t *flags,
                         struct tb_error *err)
{
    struct star *star = job->transport;

    TB_TRY(wait_until(job, all_have_arrived, err));
    star->num_arrived = 0;
    for (int rank = first_peer(job); rank < job->num_peers; rank++) {
        struct spoke *spoke = &star->spokes[rank];

        spoke->has_arrived = false;
        *flags |= spoke->flags;
        if (spoke->kind != kind) {
            tb_job_end(job, "%s is out of step with %s; every rank must run the same command",
                       tb_job_name(job, rank).text, tb_job_name(job, job->rank).text);
            return tb_job_keep_alive(job, err);
        }
    }
    return TB_OK;
}

/* Sends each peer its own bytes or else the shared ones, and lets go of both. */
static tb_status distribute(struct tb_job *job, enum tb_frame_kind kind, uint32_t flags,
                            struct tb_error *err)
{
    struct star *star = job->transport;

    for (int rank = first_peer(job); rank < job->num_peers; rank++) {
        const struct tb_bytes *own = &star->spokes[rank].outgoing;
        const struct tb_bytes *body = own->size > 0 ? own : &star->shared;

        TB_TRY(tb_job_check_size(body->size, err));
        star_send(job, rank, &(struct tb_frame){kind, flags, body->data, body->size});
    }
    TB_TRY(wait_until(job, all_is_sent, err));
    tb_bytes_release(&star->shared);
    for (int rank = 0; rank < job->num_peers; rank++)
        tb_bytes_release(&star->spokes[rank].outgoing);
    return TB_OK;
}

/* A whole step of a rank other than 0: sends `shared`, and has the answer in `received`. */
static tb_status ask(struct tb_job *job, enum tb_frame_kind kind, uint32_t *flags,
                     struct tb_error *err)
{
    TB_TRY(distribute(job, kind, *flags, err));
    return collect(job, kind, flags, err);
}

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

static tb_status pack(const struct tb_job *job, const struct tb_bytes *parts,
                      struct tb_bytes *packed, struct tb_error *err)
{
    for (int rank = 0; rank < job->num_ranks; rank++)
        TB_TRY(tb_parts_append(packed, rank, parts[rank].data, parts[rank].size, err));
    return TB_OK;
}

static tb_status star_barrier(struct tb_job *job, uint32_t *flags, struct tb_error *err)
{
    if (job->rank != 0)
        return ask(job, TB_FRAME_BARRIER, flags, err);
    TB_TRY(collect(job, TB_FRAME_BARRIER, flags, err));
    return distribute(job, TB_FRAME_BARRIER, *flags, err);
}

static tb_status star_gather(struct tb_job *job, GatherScope scope, const void *data, size_t size,
                             struct tb_bytes *parts, struct tb_error *err)
{
    enum tb_frame_kind kind =
        scope == GATHER_TO_ALL ? TB_FRAME_GATHER_TO_ALL : TB_FRAME_GATHER_TO_RANK_0;
    struct star *star = job->transport;
    uint32_t flags = 0;

    if (job->rank != 0) {
        TB_TRY(tb_bytes_append(&star->shared, data, size, err));
        TB_TRY(ask(job, kind, &flags, err));
        return parts != NULL ? unpack(job, &star->spokes[0].received, parts, err) : TB_OK;
    }
    TB_TRY(collect(job, kind, &flags, err));
    TB_TRY(tb_bytes_append(&parts[0], data, size, err));
    for (int rank = 1; rank < job->num_ranks; rank++)
        move_bytes(&star->spokes[rank].received, &parts[rank]);
    if (scope == GATHER_TO_ALL)
        TB_TRY(pack(job, parts, &star->shared, err));
    return distribute(job, kind, flags, err);
}

static tb_status star_broadcast(struct tb_job *job, struct tb_bytes *bytes, struct tb_error *err)
{
    struct star *star = job->transport;
    uint32_t flags = 0;

    if (job->rank != 0) {
        TB_TRY(ask(job, TB_FRAME_BROADCAST, &flags, err));
        move_bytes(&star->spokes[0].received, bytes);
        return TB_OK;
    }
    TB_TRY(collect(job, TB_FRAME_BROADCAST, &flags, err));
    TB_TRY(tb_bytes_append(&star->shared, bytes->data, bytes->size, err));
    return distribute(job, TB_FRAME_BROADCAST, flags, err);
}

/* Turns one rank's parts, listed by receiver, into the receivers' parts, listed by sender. */
static tb_status route(struct tb_job *job, int sender, struct tb_error *err)
{
    struct star *star = job->transport;
    struct tb_reader list = tb_reader_of(&star->spokes[sender].received), part;
    int receiver;

    while (list.left > 0) {
        if (!tb_parts_take(&list, job->num_ranks, &receiver, &part))
            return refuse_parts(job, sender, err);
        TB_TRY(
            tb_parts_append(&star->spokes[receiver].outgoing, sender, part.next, part.left, err));
    }
    tb_bytes_release(&star->spokes[sender].received);
    return TB_OK;
}

static tb_status star_exchange(struct tb_job *job, const struct tb_bytes *outgoing,
                               struct tb_bytes *incoming, struct tb_error *err)
{
    struct star *star = job->transport;
    struct spoke *hub = &star->spokes[0];
    uint32_t flags = 0;

    if (job->rank != 0) {
        TB_TRY(pack(job, outgoing, &star->shared, err));
        TB_TRY(ask(job, TB_FRAME_EXCHANGE, &flags, err));
        return unpack(job, &hub->received, incoming, err);
    }
    TB_TRY(pack(job, outgoing, &hub->received, err));
    TB_TRY(collect(job, TB_FRAME_EXCHANGE, &flags, err));
    for (int sender = 0; sender < job->num_ranks; sender++)
        TB_TRY(route(job, sender, err));
    TB_TRY(unpack(job, &hub->outgoing, incoming, err));
    return distribute(job, TB_FRAME_EXCHANGE, flags, err);
}

static void star_close(struct tb_job *job)
{
    struct star *star = job->transport;
    int64_t deadline_ns = tb_clock_now_ns() + LINGER_NS;

    /* Closing with input unread would reset the connection, and could lose the last words. */
    star_poll(job);
    while (!all_is_sent(job) && tb_clock_now_ns() < deadline_ns)
        serve(job, job->tick_ms);
    for (int rank = 0; rank < job->num_peers; rank++) {
        tb_link_close(&star->spokes[rank].link);
        tb_bytes_release(&star->spokes[rank].received);
        tb_bytes_release(&star->spokes[rank].outgoing);
    }
    if (star->epoll_fd >= 0)
        close(star->epoll_fd);
    tb_bytes_release(&star->shared);
    free(star->spokes);
    free(star->events);
    free(star);
}

static const struct tb_transport_ops star_ops = {
    .barrier = star_barrier,
    .gather = star_gather,
    .broadcast = star_broadcast,
    .exchange = star_exchange,
    .notify = star_send,
    .poll = star_poll,
    .close = star_close,
};

static tb_status cannot_watch(struct tb_error *err)
{
    return tb_error_set(err, TB_ERR_RESOURCE, "cannot watch the connections between ranks: %s",
                        strerror(errno));
}

tb_status tb_star_open(struct tb_job *job, struct tb_error *err)
{
    struct star *star = calloc(1, sizeof *star);
    struct spoke *spokes = tb_array_new((size_t)job->num_peers, sizeof *spokes);
    struct epoll_event *events = tb_array_new((size_t)job->num_peers, sizeof *events);

    if (star == NULL || spokes == NULL || events == NULL) {
        free(star);
        free(spokes);
        free(events);
        return tb_error_no_memory(err);
    }
    *star = (struct star){.spokes = spokes, .events = events, .epoll_fd = -1};
    job->transport = star;
    job->ops = &star_ops;
    if (job->num_ranks == 1)
        return TB_OK;
    star->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return star->epoll_fd >= 0 ? TB_OK : cannot_watch(err);
}

tb_status tb_star_attach(struct tb_job *job, int rank, struct tb_link *link, struct tb_error *err)
{
    struct star *star = job->transport;
    struct epoll_event event = {EPOLLIN, {.u32 = (uint32_t)rank}};
    struct tb_error cause;

    if (epoll_ctl(star->epoll_fd, EPOLL_CTL_ADD, link->fd, &event) != 0)
        return cannot_watch(err);
    star->spokes[rank].link = *link;
    *link = (struct tb_link){0};
    note_backlog(star, rank);
    /* More may have been read with the greeting. */
    if (take_frames(job, rank, &cause) != TB_OK)
        drop(job, rank, &cause);
    return TB_OK;
}
