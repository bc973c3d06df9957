#include "platform/ranks/frame.h"

#include "tb_options.h"
#include "tb_results.h"
#include "tb_topology.h"

#include <arpa/inet.h>
#include <stddef.h>

#define FRAME_MAGIC      UINT32_C(0x54427200) /* "TBr", then the kind */
#define FRAME_KIND_MASK  UINT32_C(0xff)
#define BYTE_ORDER_MARK  UINT32_C(0x01020304)
#define PROTOCOL_VERSION 1

void tb_frame_encode_header(const struct tb_frame *frame,
                            unsigned char header[TB_FRAME_HEADER_BYTES])
{
    uint32_t words[] = {htonl(FRAME_MAGIC | frame->kind), htonl(frame->value),
                        htonl((uint32_t)frame->size)};

    memcpy(header, words, sizeof words);
}

static bool take_view(struct tb_reader *input, size_t size, struct tb_reader *view)
{
    if (size > input->left)
        return false;
    *view = (struct tb_reader){input->next, size};
    input->next += size;
    input->left -= size;
    return true;
}

enum tb_frame_state tb_frame_decode(struct tb_reader *input, size_t max_body,
                                    struct tb_frame *frame)
{
    struct tb_reader rest = *input, body;
    uint32_t words[3], kind, size;

    if (!tb_reader_take(&rest, sizeof words, words))
        return TB_FRAME_PARTIAL;
    kind = ntohl(words[0]) & FRAME_KIND_MASK;
    size = ntohl(words[2]);
    if (ntohl(words[0]) != (FRAME_MAGIC | kind) || kind >= TB_FRAME_NUM_KINDS || size > max_body ||
        (!tb_frame_is_step(kind) && size > TB_FRAME_MAX_NOTICE))
        return TB_FRAME_MALFORMED;
    if (!take_view(&rest, size, &body))
        return TB_FRAME_PARTIAL;
    *frame = (struct tb_frame){kind, ntohl(words[1]), body.next, size};
    *input = rest;
    return TB_FRAME_WHOLE;
}

void tb_frame_copy_text(const void *wire, size_t wire_bytes, char *text, size_t text_bytes)
{
    const char *from = wire;
    size_t length = 0;

    for (; length < wire_bytes && length + 1 < text_bytes && from[length] != '\0'; length++) {
        text[length] = from[length];
        if ((unsigned char)text[length] < ' ' || text[length] == '\x7f')
            text[length] = '?';
    }
    text[length] = '\0';
}

tb_status tb_parts_append(struct tb_bytes *list, int rank, const void *data, size_t size,
                          struct tb_error *err)
{
    uint32_t words[] = {(uint32_t)rank, (uint32_t)size};

    if (size == 0)
        return TB_OK;
    TB_TRY(tb_bytes_append(list, words, sizeof words, err));
    return tb_bytes_append(list, data, size, err);
}

bool tb_parts_take(struct tb_reader *list, int num_ranks, int *rank, struct tb_reader *part)
{
    uint32_t words[2];

    if (!tb_reader_take(list, sizeof words, words) || words[0] >= (uint32_t)num_ranks)
        return false;
    *rank = (int)words[0];
    return take_view(list, words[1], part);
}

void tb_hello_make(const RankOptions *options, const char *host, struct tb_hello *hello)
{
    *hello = (struct tb_hello){
        .byte_order = BYTE_ORDER_MARK, .rank = options->rank, .num_ranks = options->numRanks};
    /* Ranks send each other structures as they lie in memory, so the sizes are part of it. */
    snprintf(hello->release, sizeof hello->release, "%s (protocol %d.%zu.%zu.%zu)", TB_RELEASE,
             PROTOCOL_VERSION, sizeof(ConfigOptions), sizeof(RankTopology), sizeof(TransferResult));
    snprintf(hello->host, sizeof hello->host, "%s", host);
    snprintf(hello->token, sizeof hello->token, "%s",
             options->jobToken != NULL ? options->jobToken : "");
}

/* Takes the same time wherever they differ. */
static bool same_token(const struct tb_hello *one, const struct tb_hello *other)
{
    volatile int difference = 0;

    for (size_t i = 0; i < sizeof one->token; i++)
        difference |= one->token[i] ^ other->token[i];
    return difference == 0;
}

tb_status tb_hello_check(const struct tb_frame *frame, const struct tb_hello *own,
                         struct tb_hello *hello, struct tb_error *err)
{
    *hello = (struct tb_hello){0};
    if (frame->kind != TB_FRAME_HELLO || frame->size < offsetof(struct tb_hello, rank))
        return tb_error_set(err, TB_ERR_INVALID, "it does not speak as a rank does");
    memcpy(hello, frame->body, TB_MIN(frame->size, sizeof *hello));
    tb_frame_copy_text(hello->release, sizeof hello->release, hello->release,
                       sizeof hello->release);
    tb_frame_copy_text(hello->host, sizeof hello->host, hello->host, sizeof hello->host);
    if (hello->byte_order != own->byte_order)
        return tb_error_set(err, TB_ERR_INVALID, "its byte order is not rank 0's");
    if (strcmp(hello->release, own->release) != 0 || frame->size != sizeof *hello)
        return tb_error_set(err, TB_ERR_INVALID, "it is release %s, and rank 0 is %s",
                            hello->release, own->release);
    if (!same_token(hello, own))
        return tb_error_set(err, TB_ERR_INVALID,
                            "it belongs to another job (its TB_JOB_TOKEN is not rank 0's)");
    if (hello->num_ranks != own->num_ranks)
        return tb_error_set(err, TB_ERR_INVALID,
                            "it belongs to a job of %d ranks, and rank 0 to one of %d",
                            hello->num_ranks, own->num_ranks);
    if (hello->rank < 1 || hello->rank >= own->num_ranks)
        return tb_error_set(err, TB_ERR_INVALID, "it calls itself rank %d, not one from 1 to %d",
                            hello->rank, own->num_ranks - 1);
    return TB_OK;
}
