#include "platform/clock.h"
#include "platform/log.h"
#include "platform/ranks/hello.h"
#include "platform/ranks/listener.h"
#include "platform/ranks/rendezvous.h"
#include "platform/ranks/star.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define MAX_LOGGED_REFUSALS 10

/* A connection that has not yet proved who it is. */
struct guest {
    struct tb_link link;
    char address[INET_ADDRSTRLEN];
    bool is_challenged;
    struct tb_hello hello, answer;
};

struct lobby {
    struct tb_job *job;
    const RankOptions *options;
    struct tb_hello own;
    int listener;
    struct guest *guests;   /* oldest first */
    struct pollfd *watched; /* the guests, then the listener */
    int num_guests;
    int num_missing;
    int num_refused;
};

static void refuse(struct lobby *lobby, struct guest *guest, const struct tb_error *reason)
{
    if (lobby->num_refused++ < MAX_LOGGED_REFUSALS)
        tb_log(lobby->job->hooks, LOG_LEVEL_WARN, "Rank 0 refused a connection from %s: %s",
               guest->address, reason->message);
    tb_link_send(&guest->link,
                 (struct tb_frame){TB_FRAME_END, 0, reason->message, strlen(reason->message)});
    tb_link_close(&guest->link);
}

static tb_status challenge(struct lobby *lobby, struct guest *guest, const struct tb_frame *frame,
                           struct tb_error *err)
{
    struct tb_error reason;

    if (tb_hello_check(frame, &lobby->own, &guest->hello, &reason) != TB_OK) {
        refuse(lobby, guest, &reason);
        return TB_OK;
    }
    guest->answer = lobby->own;
    TB_TRY(tb_hello_renew(&guest->answer, err));
    guest->is_challenged = tb_link_send_now(
        &guest->link, (struct tb_frame){TB_FRAME_HELLO, 0, &guest->answer, sizeof guest->answer});
    return TB_OK;
}

static tb_status check_guest(const struct lobby *lobby, const struct guest *guest,
                             const struct tb_frame *frame, struct tb_error *reason)
{
    struct tb_proof due = tb_proof_make(lobby->options->jobToken, &guest->hello, &guest->answer);

    if (!tb_proof_is_in(frame, &due))
        return tb_error_set(reason, TB_ERR_INVALID,
                            "it belongs to another job (its TB_JOB_TOKEN is not rank 0's)");
    if (lobby->job->peers[guest->hello.rank].state != TB_PEER_ABSENT)
        return tb_error_set(reason, TB_ERR_INVALID, "%s has already joined",
                            tb_job_name(lobby->job, guest->hello.rank).text);
    return TB_OK;
}

static tb_status admit(struct lobby *lobby, struct guest *guest, const struct tb_frame *frame,
                       struct tb_error *err)
{
    const struct tb_hello *hello = &guest->hello;
    struct tb_proof proof = tb_proof_make(lobby->options->jobToken, &guest->answer, hello);
    struct tb_error reason;

    if (check_guest(lobby, guest, frame, &reason) != TB_OK) {
        refuse(lobby, guest, &reason);
        return TB_OK;
    }
    if (!tb_link_send_now(&guest->link,
                          (struct tb_frame){TB_FRAME_WELCOME, 0, &proof, sizeof proof}))
        return TB_OK;
    tb_job_admit(lobby->job, hello->rank, hello->host, sizeof hello->host);
    lobby->num_missing--;
    return tb_star_attach(lobby->job, hello->rank, &guest->link, err);
}

/* Leaves the guest's link open only if it has more to say. */
static tb_status hear_guest(struct lobby *lobby, struct guest *guest, struct tb_error *err)
{
    struct tb_error reason;

    if (tb_link_read(&guest->link, &reason) != TB_OK)
        tb_link_close(&guest->link);
    while (guest->link.is_open) {
        struct tb_frame frame = {0}; /* a malformed one stays empty, and is refused as such */

        if (tb_link_take(&guest->link, TB_FRAME_MAX_NOTICE, &frame) == TB_FRAME_PARTIAL)
            break;
        TB_TRY((guest->is_challenged ? admit : challenge)(lobby, guest, &frame, err));
    }
    return TB_OK;
}

static void forget_closed_guests(struct lobby *lobby)
{
    int kept = 0;

    for (int i = 0; i < lobby->num_guests; i++)
        if (lobby->guests[i].link.is_open)
            lobby->guests[kept++] = lobby->guests[i];
    lobby->num_guests = kept;
}

/* Ranks speak at once and try again, so the oldest guest is the one to do without. */
static void evict_oldest_guest(struct lobby *lobby)
{
    tb_link_close(&lobby->guests[0].link);
    forget_closed_guests(lobby);
}

static tb_status accept_guest(struct lobby *lobby, struct tb_error *err)
{
    struct sockaddr_in from = {0};
    socklen_t from_bytes = sizeof from;
    int fd = accept4(lobby->listener, (struct sockaddr *)&from, &from_bytes,
                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct guest *guest;

    if (fd < 0) {
        if (errno != EMFILE && errno != ENFILE)
            return TB_OK; /* the trouble of one connection, which has gone */
        if (lobby->num_guests == 0)
            return tb_error_set(err, TB_ERR_RESOURCE,
                                "rank 0 has no open files left for %d more ranks; raise "
                                "'ulimit -Hn'",
                                lobby->num_missing);
        evict_oldest_guest(lobby);
        return TB_OK;
    }
    if (lobby->num_guests >= lobby->num_missing + TB_LISTENER_SPARE)
        evict_oldest_guest(lobby);
    guest = &lobby->guests[lobby->num_guests++];
    *guest = (struct guest){0};
    tb_link_open(&guest->link, fd, lobby->options->sendSleepUsec);
    inet_ntop(AF_INET, &from.sin_addr, guest->address, sizeof guest->address);
    return TB_OK;
}

static tb_status serve_lobby(struct lobby *lobby, struct tb_error *err)
{
    int num_guests = lobby->num_guests;

    for (int i = 0; i < num_guests; i++)
        lobby->watched[i] = (struct pollfd){.fd = lobby->guests[i].link.fd, .events = POLLIN};
    lobby->watched[num_guests] = (struct pollfd){.fd = lobby->listener, .events = POLLIN};
    if (poll(lobby->watched, (nfds_t)num_guests + 1, lobby->job->tick_ms) <= 0)
        return TB_OK;
    for (int i = 0; i < num_guests; i++)
        if (lobby->watched[i].revents != 0)
            TB_TRY(hear_guest(lobby, &lobby->guests[i], err));
    forget_closed_guests(lobby);
    if (lobby->watched[num_guests].revents == 0 || lobby->num_missing == 0)
        return TB_OK;
    return accept_guest(lobby, err);
}

/* "2, 5-9", ending in "..." if there is no room for all. */
static void list_missing_ranks(const struct tb_job *job, char *text, size_t text_bytes)
{
    const size_t longest_item = sizeof ", 16383-16383, ...";
    size_t used = 0;

    for (int first = 1, last = 1; first < job->num_ranks; first = ++last) {
        if (job->peers[first].state != TB_PEER_ABSENT)
            continue;
        while (last + 1 < job->num_ranks && job->peers[last + 1].state == TB_PEER_ABSENT)
            last++;
        if (text_bytes - used < longest_item) {
            snprintf(text + used, text_bytes - used, ", ...");
            return;
        }
        used += (size_t)snprintf(text + used, text_bytes - used, "%s%d", used ? ", " : "", first);
        if (last > first)
            used += (size_t)snprintf(text + used, text_bytes - used, "-%d", last);
    }
}

static tb_status wait_for_ranks(struct lobby *lobby, struct tb_error *err)
{
    struct tb_job *job = lobby->job;
    int64_t deadline_ns = tb_clock_now_ns() + job->timeout_ns;
    char missing[TB_MESSAGE_BYTES - 128] = "";

    while (lobby->num_missing > 0) {
        if (tb_clock_now_ns() >= deadline_ns) {
            list_missing_ranks(job, missing, sizeof missing);
            tb_job_end(job, "%s %s of %d did not join within %g s (TB_TIMEOUT_SEC)",
                       lobby->num_missing == 1 ? "rank" : "ranks", missing, job->num_ranks,
                       tb_job_timeout_sec(job));
        }
        TB_TRY(tb_job_wait(job, err));
        TB_TRY(serve_lobby(lobby, err));
    }
    return TB_OK;
}

tb_status tb_rendezvous_host(struct tb_job *job, const RankOptions *options, struct tb_error *err)
{
    size_t capacity = (size_t)job->num_ranks + TB_LISTENER_SPARE;
    struct lobby lobby = {
        .job = job,
        .options = options,
        .guests = tb_array_new(capacity, sizeof *lobby.guests),
        .watched = tb_array_new(capacity, sizeof *lobby.watched),
        .num_missing = job->num_ranks - 1,
    };
    tb_status status = tb_listener_open(options, job->hooks, &lobby.listener, err);

    tb_hello_make(options, job->host, &lobby.own);
    if (lobby.guests == NULL || lobby.watched == NULL)
        status = tb_error_no_memory(err);
    if (status == TB_OK)
        status = wait_for_ranks(&lobby, err);
    if (lobby.listener >= 0)
        close(lobby.listener);
    for (int i = 0; i < lobby.num_guests; i++)
        tb_link_close(&lobby.guests[i].link);
    free(lobby.guests);
    free(lobby.watched);
    return status;
}
