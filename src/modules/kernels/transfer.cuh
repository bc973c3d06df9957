/*
 * The kernels of the GFX executor: tb_copy_wW_uU and tb_sum_wW_uU move vectors of W words, U at a
 * time in each thread. All else is decided at run time, which keeps their number small.
 */
#ifndef TB_MODULES_KERNELS_TRANSFER_CUH
#define TB_MODULES_KERNELS_TRANSFER_CUH

#include "unit.cuh"

#define NO_SOURCE_VALUE 13323083.0F /* every byte 0x4B */

template <int W> struct alignas(4 * W) vector {
    float words[W];
};

template <int W, int U>
DEVICE void load_all(vector<W> (&values)[U], const float *first, uint64_t stride, uint32_t mode)
{
    const vector<W> *from = (const vector<W> *)first;

#if HAS_STREAMING
    if (mode & TB_KERNEL_STREAM_LOADS) {
        keep_apart();
        UNROLLED for (int u = 0; u < U; u++) values[u] = load_streaming(from + u * stride);
        keep_apart();
        return;
    }
#endif
    (void)mode;
    UNROLLED for (int u = 0; u < U; u++) values[u] = load(from + u * stride);
}

template <int W, int U>
DEVICE void store_all(const vector<W> (&values)[U], float *first, uint64_t stride, uint32_t mode)
{
    vector<W> *to = (vector<W> *)first;

#if HAS_STREAMING
    if (mode & TB_KERNEL_STREAM_STORES) {
        keep_apart();
        UNROLLED for (int u = 0; u < U; u++) store_streaming(to + u * stride, values[u]);
        keep_apart();
        return;
    }
#endif
    (void)mode;
    UNROLLED for (int u = 0; u < U; u++) store(to + u * stride, values[u]);
}

/* A few vectors at a time, so that a sum needs few more registers than a copy. */
template <int W, int U>
DEVICE void add_all(vector<W> (&sums)[U], const float *first, uint64_t stride, uint32_t mode)
{
    constexpr int group = U <= 4 ? U : U % 4 == 0 ? 4 : U % 3 == 0 ? 3 : U;

    UNROLLED for (int at = 0; at < U; at += group)
    {
        vector<W> terms[group];

        load_all(terms, first + at * stride * W, stride, mode);
        UNROLLED for (int i = 0; i < group * W; i++) sums[at + i / W].words[i % W] +=
            terms[i / W].words[i % W];
    }
}

template <int W, int U>
DEVICE void consume(const tb_transfer_arguments &args, const vector<W> (&values)[U])
{
    float total = 0;

    UNROLLED for (int i = 0; i < U * W; i++) total += values[i / W].words[i % W];
    if (total == TB_KERNEL_SINK_KEY)
        reach(args.progress)->sink = 1;
}

/* What a thread needs of its task for every step. */
struct route {
    const float *src; /* the first of each */
    float *dst;
    uint64_t stride;
    uint32_t num_srcs;
    uint32_t num_dsts;
};

DEVICE route route_of(CONSTANT const tb_kernel_task &task)
{
    return {task.srcs[0], task.dsts[0], task.unroll_stride, task.num_srcs, task.num_dsts};
}

/* Moves U vectors, of which the first starts at @p word. */
template <bool SUM, int W, int U>
DEVICE void move(const tb_transfer_arguments &args, const unit &self, route way, uint64_t word)
{
    vector<W> values[U];

    if (way.num_srcs > 0) {
        load_all(values, way.src + word, way.stride, args.temporal_mode);
        await_own_loads();
    } else {
        UNROLLED for (int i = 0; i < U * W; i++) values[i / W].words[i % W] = NO_SOURCE_VALUE;
    }
    ROLLED for (uint32_t s = 1; SUM && s < way.num_srcs; s++)
        add_all(values, self.task->srcs[s] + word, way.stride, args.temporal_mode);
    if (way.num_dsts == 0) {
        consume(args, values);
        return;
    }
    ROLLED for (uint32_t d = 1;; d++)
    {
        store_all(values, way.dst + word, way.stride, args.temporal_mode);
        if (!SUM || d == way.num_dsts)
            break;
        way.dst = self.task->dsts[d];
    }
}

/* Shares @p words among the threads of the unit, or of the team, a vector at a time. */
template <bool SUM, int W>
DEVICE void move_range(const tb_transfer_arguments &args, const unit &self, word_range words)
{
    bool is_team = self.task->sharing == TB_SHARE_TEAM;
    uint64_t thread = (uint64_t)(is_team ? self.rank : 0) * self.num_threads + self.thread;
    uint64_t step = (uint64_t)(is_team ? self.task->num_units : 1) * self.num_threads * W;

    ROLLED for (uint64_t word = words.first + thread * W; word < words.end; word += step)
        move<SUM, W, 1>(args, self, route_of(*self.task), word);
}

/* All that whole tiles leave: the vectors from @p word on, and the words at ragged ends. */
template <bool SUM, int W>
DEVICE void move_rest(const tb_transfer_arguments &args, const unit &self, uint64_t word)
{
    word_range words = unit_words(args, self), body = aligned_part(words, W);

    move_range<SUM, W>(args, self, {word, body.end});
    ROLLED for (int end = 0; W > 1 && end < 2; end++) move_range<SUM, 1>(
        args, self,
        end == 0 ? word_range{words.first, body.first} : word_range{body.end, words.end});
}

/* Hands every thread the value that thread 0 holds. Two places make one barrier enough. */
DEVICE uint64_t share_from_first_thread(uint64_t value, uint32_t turn)
{
    static SHARED uint64_t places[2];

    if (thread_index() == 0)
        places[turn % 2] = value;
    sync_block();
    return places[turn % 2];
}

/*
 * Moves a pass over the unit's words: its whole tiles, and then one step for the rest. With
 * tickets the steps of all passes are laid end to end, and a unit starts at that of its own rank.
 */
template <bool SUM, int W, int U> DEVICE void transfer(const tb_transfer_arguments &args)
{
    unit self;

    if (!unit_find(args, self))
        return;
    unit_start(args, self);

    CONSTANT const tb_kernel_task &task = *self.task;
    const bool by_ticket = HAS_TICKETS && task.sharing == TB_SHARE_TICKETS;
    const word_range body = aligned_part(unit_words(args, self), W);
    const uint64_t tile_words = task.tile_words;
    const uint64_t own_word =
        W * ((self.thread & ((1U << args.warp_shift) - 1)) +
             (self.thread >> args.warp_shift) * task.wave_stride + self.rank * task.unit_stride);
    route way = route_of(task);
    uint64_t word = body.first + (by_ticket ? self.rank * tile_words : 0);
    uint64_t word_of_ticket_0 = body.first + task.num_units * tile_words;

    ROLLED for (uint32_t pass = 0, turn = 0; pass < args.num_passes; turn++)
    {
        uint64_t ticket = 0;

        /* Asked for before the tile moves, so that the answer is there when it is needed. */
        if (by_ticket && self.thread == 0)
            ticket = atomic_add(&args.progress[self.task_index].words_taken, tile_words);
        if (word + tile_words <= body.end) {
            /* A loop of nothing but tiles lets each one's loads overlap the last one's stores. */
            ROLLED for (;; word += tile_words)
            {
                move<SUM, W, U>(args, self, way, afresh(word + own_word));
                if (by_ticket || word + 2 * tile_words > body.end)
                    break;
            }
        } else {
            move_rest<SUM, W>(args, self, word);
        }
        word = by_ticket ? word_of_ticket_0 + share_from_first_thread(ticket, turn)
                         : word + tile_words;
        for (; word > body.end; pass++) {
            word =
                by_ticket ? word - task.pass_words : aligned_part(unit_words(args, self), W).first;
            word_of_ticket_0 -= task.pass_words;
        }
    }
    unit_stop(args, self);
}

/*
 * One pass of one plain copy, a vector for each thread. So little work cannot pay for reading a
 * task, and only the first and the last blocks can start or end the task's time.
 */
KERNEL(tb_copy_lean, 256, tb_transfer_arguments)
{
    const unit self = {reach_constant(args.tasks), 0, block_index(), thread_index(),
                       args.block_threads};
    const uint64_t index = (uint64_t)self.rank * self.num_threads + self.thread;
    const bool reports = self.rank < NUM_FENCED_UNITS ||
                         self.rank + NUM_FENCED_UNITS >= args.num_units || args.record_cus;

    if (reports)
        unit_start(args, self);
    store((vector<4> *)args.dst + index, load((const vector<4> *)args.src + index));
    if (reports)
        unit_stop(args, self);
}

#define TRANSFER_KERNELS(W, U, max_threads, suffix)                                                \
    KERNEL(tb_copy_w##W##_u##U##suffix, max_threads, tb_transfer_arguments)                        \
    {                                                                                              \
        transfer<false, W, U>(args);                                                               \
    }                                                                                              \
    KERNEL(tb_sum_w##W##_u##U##suffix, max_threads, tb_transfer_arguments)                         \
    {                                                                                              \
        transfer<true, W, U>(args);                                                                \
    }

#define TRANSFER_KERNELS_OF_UNROLL(U)                                                              \
    TRANSFER_KERNELS(1, U, 1024, ) TRANSFER_KERNELS(2, U, 1024, ) TRANSFER_KERNELS(4, U, 1024, )

TRANSFER_KERNELS_OF_UNROLL(1)
TRANSFER_KERNELS_OF_UNROLL(2)
TRANSFER_KERNELS_OF_UNROLL(3)
TRANSFER_KERNELS_OF_UNROLL(4)
TRANSFER_KERNELS_OF_UNROLL(5)
TRANSFER_KERNELS_OF_UNROLL(6)
TRANSFER_KERNELS_OF_UNROLL(7)
TRANSFER_KERNELS_OF_UNROLL(8)
TRANSFER_KERNELS_OF_UNROLL(16)
TRANSFER_KERNELS_OF_UNROLL(32)

/* These do not fit the registers of 1024 threads; a smaller block need not spill for that. */
TRANSFER_KERNELS(4, 16, 512, _narrow)
TRANSFER_KERNELS(2, 32, 512, _narrow)
TRANSFER_KERNELS(4, 32, 256, _narrow)

#endif
