#include "platform/ranks/link.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define MIN_READ_BYTES 4096

void tb_link_open(struct tb_link *link, int fd, int send_sleep_usec)
{
    int on = 1;

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    *link = (struct tb_link){.is_open = true, .fd = fd, .send_sleep_usec = send_sleep_usec};
}

void tb_link_close(struct tb_link *link)
{
    if (link->is_open)
        close(link->fd);
    tb_bytes_release(&link->input);
    *link = (struct tb_link){0};
}

void tb_link_send(struct tb_link *link, struct tb_frame frame)
{
    if (!link->is_open || link->num_queued == TB_LINK_MAX_QUEUED)
        return;
    link->queue[link->num_queued++] = frame;
    tb_link_flush(link);
}

bool tb_link_send_now(struct tb_link *link, struct tb_frame frame)
{
    tb_link_send(link, frame);
    if (link->num_queued > 0)
        tb_link_close(link);
    return link->is_open;
}

static ssize_t send_rest_of_first(const struct tb_link *link)
{
    const struct tb_frame *frame = &link->queue[0];
    unsigned char header[TB_FRAME_HEADER_BYTES];
    size_t header_sent = TB_MIN(link->sent_bytes, sizeof header);
    size_t body_sent = link->sent_bytes - header_sent;
    struct iovec pieces[2] = {{header + header_sent, sizeof header - header_sent}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = TB_COUNT(pieces)};

    tb_frame_encode_header(frame, header);
    if (frame->size > 0)
        pieces[1] = (struct iovec){(char *)frame->body + body_sent, frame->size - body_sent};
    return sendmsg(link->fd, &message, MSG_NOSIGNAL);
}

void tb_link_flush(struct tb_link *link)
{
    while (link->num_queued > 0) {
        ssize_t sent = send_rest_of_first(link);

        if (sent < 0)
            return;
        link->sent_bytes += (size_t)sent;
        if (link->sent_bytes < TB_FRAME_HEADER_BYTES + link->queue[0].size)
            return;
        link->sent_bytes = 0;
        link->num_queued--;
        memmove(link->queue, link->queue + 1, (size_t)link->num_queued * sizeof *link->queue);
        if (link->send_sleep_usec > 0)
            usleep((useconds_t)link->send_sleep_usec);
    }
}

bool tb_link_has_delivered(const struct tb_link *link)
{
    int unacknowledged = 0;

    if (link->is_open)
        ioctl(link->fd, SIOCOUTQ, &unacknowledged);
    return link->num_queued == 0 && unacknowledged == 0;
}

static void drop_taken_input(struct tb_link *link)
{
    struct tb_bytes *input = &link->input;

    if (link->input_taken == 0)
        return;
    input->size -= link->input_taken;
    memmove(input->data, input->data + link->input_taken, input->size);
    link->input_taken = 0;
    if (input->size == 0 && input->capacity > MIN_READ_BYTES)
        tb_bytes_release(input);
}

tb_status tb_link_read(struct tb_link *link, struct tb_error *err)
{
    struct tb_bytes *input = &link->input;
    ssize_t got;

    drop_taken_input(link);
    TB_TRY(tb_bytes_reserve(input, MIN_READ_BYTES, err));
    got = recv(link->fd, input->data + input->size, input->capacity - input->size, 0);
    if (got > 0)
        input->size += (size_t)got;
    else if (got == 0 || errno == ECONNRESET)
        return tb_error_set(err, TB_ERR_RANKS, "its connection closed");
    else if (errno != EAGAIN && errno != EINTR)
        return tb_error_set(err, TB_ERR_RANKS, "its connection broke (%s)", strerror(errno));
    return TB_OK;
}

enum tb_frame_state tb_link_take(struct tb_link *link, size_t max_body, struct tb_frame *frame)
{
    struct tb_reader rest;
    enum tb_frame_state state;

    if (link->input_taken == link->input.size)
        return TB_FRAME_PARTIAL;
    rest = (struct tb_reader){link->input.data + link->input_taken,
                              link->input.size - link->input_taken};
    state = tb_frame_decode(&rest, max_body, frame);
    link->input_taken = link->input.size - rest.left;
    return state;
}
