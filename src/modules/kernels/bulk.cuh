/* The kernel of the TDM executor: one thread of each block streams through a ring of stages. */
#ifndef TB_MODULES_KERNELS_BULK_CUH
#define TB_MODULES_KERNELS_BULK_CUH

#include "transfer.cuh"

/* The next chunk to load, or the next to store. */
struct ring_cursor {
    uint64_t word;
    uint32_t pass;
    uint32_t stage;
    uint32_t parity; /* of the laps round the ring, which is that of the stage's barrier */
};

DEVICE uint32_t chunk_bytes(const tb_transfer_arguments &args, word_range body, ring_cursor at)
{
    return (uint32_t)smaller<uint64_t>(args.stage_bytes, (body.end - at.word) * sizeof(float));
}

DEVICE uint32_t stage_offset(const tb_transfer_arguments &args, ring_cursor at)
{
    return TB_BULK_BARRIER_BYTES + at.stage * args.stage_bytes;
}

DEVICE uint32_t barrier_offset(uint32_t stage)
{
    return stage * 8;
}

DEVICE void advance(const tb_transfer_arguments &args, word_range body, ring_cursor &at)
{
    at.word += args.stage_bytes / sizeof(float);
    if (at.word >= body.end) {
        at.word = body.first;
        at.pass++;
    }
    if (++at.stage == args.num_stages) {
        at.stage = 0;
        at.parity ^= 1;
    }
}

/* One stage is left to the latest store, and all the others are being loaded. */
DEVICE void stream_through_ring(const tb_transfer_arguments &args, const unit &self,
                                word_range body)
{
    ring_cursor loading = {body.first, 0, 0, 0}, storing = loading;
    uint32_t num_loading = 0;

    for (uint32_t stage = 0; stage < args.num_stages; stage++)
        bulk_init_barrier(barrier_offset(stage));
    bulk_publish_barriers();
    for (; storing.pass < args.num_passes; num_loading--) {
        for (; num_loading + 1 < args.num_stages && loading.pass < args.num_passes; num_loading++) {
            bulk_await_stages();
            bulk_load(stage_offset(args, loading), self.task->srcs[0] + loading.word,
                      chunk_bytes(args, body, loading), barrier_offset(loading.stage));
            advance(args, body, loading);
        }
        bulk_await_load(barrier_offset(storing.stage), storing.parity);
        bulk_store(self.task->dsts[0] + storing.word, stage_offset(args, storing),
                   chunk_bytes(args, body, storing));
        advance(args, body, storing);
    }
    bulk_await_stores();
}

KERNEL(tb_bulk_copy, 1024, tb_transfer_arguments)
{
    unit self;

    if (!unit_find(args, self))
        return;
    unit_start(args, self);

    word_range words = unit_words(args, self);
    word_range body = aligned_part(words, TB_BULK_ALIGNMENT / sizeof(float));

    for (uint32_t pass = 0; pass < args.num_passes; pass++) {
        move_range<false, 1>(args, self, {words.first, body.first});
        move_range<false, 1>(args, self, {body.end, words.end});
    }
    if (self.thread == 0 && body.first < body.end)
        stream_through_ring(args, self, body);
    unit_stop(args, self);
}

#endif
