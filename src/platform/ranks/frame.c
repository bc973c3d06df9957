#include "platform/ranks/frame.h"

#include <arpa/inet.h>

#define FRAME_MAGIC     UINT32_C(0x54427200) /* "TBr", then the kind */
#define FRAME_KIND_MASK UINT32_C(0xff)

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
