/* A unit is a block or a warp: how it finds its task and its words, and how it is timed. */
#ifndef TB_MODULES_KERNELS_UNIT_CUH
#define TB_MODULES_KERNELS_UNIT_CUH

#include "arguments.h"

/* Only a task's last units wait for their stores, since the others end long before the task. */
#define NUM_FENCED_UNITS 1024

/* The task stays in memory: registers are better spent on data in flight. */
struct unit {
    CONSTANT const tb_kernel_task *task;
    uint32_t task_index;
    uint32_t rank;
    uint32_t thread; /* within the unit */
    uint32_t num_threads;
};

struct word_range {
    uint64_t first;
    uint64_t end;
};

template <typename T> DEVICE T smaller(T a, T b)
{
    return a < b ? a : b;
}

/* False for a thread that has nothing to do. */
DEVICE bool unit_find(const tb_transfer_arguments &args, unit &self)
{
    uint32_t index = block_index(), copy = 0;

    if (args.xcc_copies > 1) {
        copy = index % args.xcc_copies;
        index /= args.xcc_copies;
    }
    self.thread = thread_index();
    self.num_threads = args.block_threads;
    if (args.units_are_warps) {
        index = index * (args.block_threads >> args.warp_shift) +
                same_across_warp(self.thread >> args.warp_shift);
        self.num_threads = 1U << args.warp_shift;
        self.thread &= self.num_threads - 1;
    }
    if (index >= args.num_units)
        return false;
    self.task_index = args.units != nullptr ? reach_constant(&args.units[index])->task : 0;
    self.rank = args.units != nullptr ? reach_constant(&args.units[index])->rank : index;
    self.task = reach_constant(&args.tasks[self.task_index]);
    if (args.xcc_copies == 1)
        return true;
    return self.task->xcc >= 0 ? xcc_index() == (uint32_t)self.task->xcc
                               : copy == self.rank % args.xcc_copies;
}

DEVICE word_range unit_words(const tb_transfer_arguments &args, const unit &self)
{
    CONSTANT const tb_kernel_task &task = *self.task;
    word_range words = {task.first_word, task.end_word};

    if (task.sharing == TB_SHARE_RUNS) {
        uint64_t long_before = self.rank - smaller(self.rank, task.num_short);
        uint64_t length = task.run_words + (self.rank >= task.num_short ? args.block_words : 0);

        words.first += self.rank * task.run_words + long_before * args.block_words;
        words.end = smaller(words.first + length, task.end_word);
    }
    return words;
}

/* The whole vectors of @p words, still counted in words. Empty, at its end, if it has none. */
DEVICE word_range aligned_part(word_range words, uint32_t vector_words)
{
    uint64_t first = (words.first + vector_words - 1) / vector_words * vector_words;
    uint64_t end = words.end / vector_words * vector_words;

    return first <= end ? word_range{first, end} : word_range{words.end, words.end};
}

DEVICE tb_kernel_slot *unit_slot(const tb_transfer_arguments &args, const unit &self)
{
    return &args.progress[self.task_index].slots[self.rank % TB_KERNEL_CLOCK_SLOTS];
}

DEVICE void unit_start(const tb_transfer_arguments &args, const unit &self)
{
    if (self.thread == 0)
        atomic_max(&unit_slot(args, self)->inverted_start, ~clock_now());
}

DEVICE void unit_stop(const tb_transfer_arguments &args, const unit &self)
{
    await_own_stores();
    if (args.units_are_warps)
        sync_warp();
    else
        sync_block();
    if (self.thread != 0)
        return;
    if (self.task->num_dsts > 0 && self.rank + NUM_FENCED_UNITS >= self.task->num_units) {
        if (self.task->stores_leave_gpu)
            fence_system();
        else
            fence_device();
        await_own_stores();
    }
    atomic_max(&unit_slot(args, self)->stop, clock_now());
    if (args.xcc_copies > 1)
        atomic_add(&unit_slot(args, self)->num_done, 1);
    if (args.record_cus) {
        uint32_t bit = xcc_index() * 256 + cu_index() % 256;

        atomic_or(&args.progress[self.task_index].cus[bit / 64], (uint64_t)1 << bit % 64);
    }
}

/* Runs after the timed kernel, which thus needs no election of a last block and no host memory. */
KERNEL(tb_collect, TB_KERNEL_CU_WORDS, tb_collect_arguments)
{
    tb_kernel_progress *progress = reach(&args.progress[block_index()]);
    tb_kernel_report *report = reach(&args.reports[block_index()]);
    uint64_t start = UINT64_MAX, stop = 0, num_done = 0;

    if (args.record_cus) {
        report->cus[thread_index()] = progress->cus[thread_index()];
        progress->cus[thread_index()] = 0;
    }
    if (thread_index() != 0)
        return;
    for (tb_kernel_slot &slot : progress->slots) {
        start = smaller(start, ~slot.inverted_start);
        stop = slot.stop > stop ? slot.stop : stop;
        num_done += slot.num_done;
        slot.inverted_start = slot.stop = slot.num_done = 0;
    }
    progress->words_taken = 0;
    report->start = start;
    report->stop = stop;
    report->num_done = num_done;
}

#endif
