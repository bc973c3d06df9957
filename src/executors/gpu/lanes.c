#include "executors/gpu/lanes.h"

#include "platform/clock.h"
#include "platform/ranks/comm.h"

static void free_lanes(struct tb_gpu_lanes *lanes)
{
    const struct tb_gpu_ops *ops = lanes->gpu->ops;
    int count = lanes->count > 0 && tb_gpu_select_to_free(lanes->gpu) ? lanes->count : 0;

    for (int i = 0; i < count; i++) {
        const struct tb_gpu_lane *lane = &lanes->items[i];

        if (lane->stream != NULL)
            tb_gpu_destroy_timed_stream(lanes->gpu, lane->stream, lane->stream_place);
        if (lane->start_event != NULL)
            ops->destroy_event(lane->start_event);
        if (lane->stop_event != NULL)
            ops->destroy_event(lane->stop_event);
        for (int signal = 0; signal < lane->num_signals; signal++)
            ops->destroy_signal(lane->signals[signal]);
    }
    free(lanes->items);
    lanes->items = NULL;
    lanes->count = 0;
}

void tb_gpu_lanes_release(struct tb_gpu_lanes *lanes)
{
    free_lanes(lanes);
    tb_gpu_scratch_release(lanes->gpu, &lanes->tables);
    tb_gpu_scratch_release(lanes->gpu, &lanes->reports);
}

static tb_status equip_lane(const struct tb_gpu_lanes *lanes, bool by_signals,
                            struct tb_gpu_lane *lane, struct tb_error *err)
{
    const struct tb_gpu_ops *ops = lanes->gpu->ops;

    if (by_signals) {
        for (; lane->num_signals < TB_MAX_DSTS; lane->num_signals++)
            TB_TRY(ops->create_signal(&lane->signals[lane->num_signals], err));
        return TB_OK;
    }
    if (lane->stream == NULL)
        TB_TRY(tb_gpu_create_timed_stream(lanes->gpu, lanes->cu_mask.words,
                                          lanes->cu_mask.num_words, &lane->stream,
                                          &lane->stream_place, err));
    if (lane->start_event == NULL)
        TB_TRY(ops->create_event(&lane->start_event, err));
    if (lane->stop_event == NULL)
        TB_TRY(ops->create_event(&lane->stop_event, err));
    return TB_OK;
}

tb_status tb_gpu_lanes_reserve(struct tb_gpu_lanes *lanes, const struct tb_gpu_work *work,
                               const struct tb_gpu_cu_mask *cu_mask, struct tb_error *err)
{
    if (cu_mask != NULL && memcmp(cu_mask, &lanes->cu_mask, sizeof *cu_mask) != 0) {
        free_lanes(lanes);
        lanes->cu_mask = *cu_mask;
    }
    for (; lanes->count < work->num_lanes; lanes->count++) {
        struct tb_gpu_lane *items =
            tb_array_grow(lanes->items, (size_t)lanes->count, sizeof *items);

        if (items == NULL)
            return tb_error_no_memory(err);
        lanes->items = items;
    }
    for (int i = 0; i < work->num_lanes; i++)
        TB_TRY(equip_lane(lanes, work->by_signals, &lanes->items[i], err));
    return TB_OK;
}

static tb_status poll_lane(const struct tb_gpu_ops *ops, const struct tb_gpu_work *work,
                           struct tb_gpu_lane *lane, struct tb_error *err)
{
    tb_status status = TB_OK;
    bool done = true;

    if (!work->by_signals) {
        status = ops->poll_stream(lane->stream, &done, err);
        lane->is_busy = !done;
        return status;
    }
    while (status == TB_OK && done && lane->num_pending_signals > 0) {
        status = ops->poll_signal(lane->signals[lane->num_pending_signals - 1], &done, err);
        lane->num_pending_signals -= done;
    }
    lane->is_busy = lane->num_pending_signals > 0;
    return status;
}

static bool has_rounds_left(const struct tb_gpu_work *work, const struct tb_gpu_lane *lane)
{
    return work->num_rounds == 0 || lane->num_rounds_begun < work->num_rounds;
}

/* With events, the epilogue is queued at once, and costs the host nothing. */
static tb_status queue_round(const struct tb_gpu_ops *ops, const struct tb_gpu_work *work,
                             int index, struct tb_gpu_lane *lane, struct tb_error *err)
{
    lane->is_busy = true;
    if (lane->num_rounds_begun++ == 0) {
        lane->start_ns = tb_clock_now_ns();
        if (work->by_events)
            TB_TRY(ops->record_event(lane->stream, lane->start_event, err));
    }
    lane->num_rounds_queued++;
    TB_TRY(work->queue_round(work->owner, index, lane, err));
    if (has_rounds_left(work, lane) || !work->by_events)
        return TB_OK;
    TB_TRY(ops->record_event(lane->stream, lane->stop_event, err));
    return work->queue_epilogue != NULL ? work->queue_epilogue(work->owner, index, lane, err)
                                        : TB_OK;
}

static struct tb_gpu_watch start_watch(const struct tb_gpu_lanes *lanes,
                                       const struct tb_gpu_work *work, struct tb_comm *comm)
{
    int64_t num_queued =
        work->num_rounds > 0 ? TB_MIN(work->num_rounds, work->max_queued) : work->max_queued;

    return tb_gpu_watch_start(lanes->gpu, comm, work->round_bytes * (double)num_queued);
}

/* Lanes take turns, one round or one poll each, so that all start together and none waits for
 * another. */
static tb_status run_rounds(struct tb_gpu_lanes *lanes, const struct tb_gpu_work *work,
                            struct tb_comm *comm, struct tb_error *err)
{
    struct tb_gpu_watch watch = start_watch(lanes, work, comm);

    for (int i = 0, num_finished = 0; num_finished < work->num_lanes;
         i = (i + 1) % work->num_lanes) {
        struct tb_gpu_lane *lane = &lanes->items[i];

        if (lane->is_finished)
            continue;
        if (has_rounds_left(work, lane) && lane->num_rounds_queued < work->max_queued) {
            TB_TRY(queue_round(lanes->gpu->ops, work, i, lane, err));
            continue;
        }
        TB_TRY(poll_lane(lanes->gpu->ops, work, lane, err));
        if (lane->is_busy) {
            TB_TRY(tb_gpu_watch_check(&watch, err));
        } else if (has_rounds_left(work, lane)) {
            TB_TRY(tb_comm_keep_alive(comm, err));
            lane->num_rounds_queued = 0;
            watch = start_watch(lanes, work, comm);
        } else {
            lane->host_ms = tb_clock_ms_between(lane->start_ns, tb_clock_now_ns());
            lane->is_finished = true;
            num_finished++;
        }
    }
    return TB_OK;
}

static tb_status finish_lane(struct tb_gpu_lanes *lanes, const struct tb_gpu_work *work, int index,
                             struct tb_error *err)
{
    struct tb_gpu_lane *lane = &lanes->items[index];
    struct tb_gpu_watch watch;

    if (work->by_events)
        return lanes->gpu->ops->time_events(lane->start_event, lane->stop_event, &lane->elapsed_ms,
                                            err);
    lane->elapsed_ms = lane->host_ms;
    if (work->queue_epilogue == NULL)
        return TB_OK;
    watch = tb_gpu_watch_start(lanes->gpu, NULL, 0);
    lane->is_busy = true;
    TB_TRY(work->queue_epilogue(work->owner, index, lane, err));
    TB_TRY(tb_gpu_watch_stream(&watch, lane->stream, err));
    lane->is_busy = false;
    return TB_OK;
}

tb_status tb_gpu_lanes_run(struct tb_gpu_lanes *lanes, const struct tb_gpu_work *work,
                           struct tb_comm *comm, struct tb_error *err)
{
    TB_TRY(tb_gpu_select(lanes->gpu, err));
    for (int i = 0; i < work->num_lanes; i++) {
        lanes->items[i].num_rounds_begun = 0;
        lanes->items[i].num_rounds_queued = 0;
        lanes->items[i].is_finished = false;
    }
    TB_TRY(run_rounds(lanes, work, comm, err));
    for (int i = 0; i < work->num_lanes; i++)
        TB_TRY(finish_lane(lanes, work, i, err));
    return TB_OK;
}

void tb_gpu_lanes_drain(struct tb_gpu_lanes *lanes, const struct tb_gpu_work *work,
                        struct tb_comm *comm)
{
    struct tb_gpu_watch watch = start_watch(lanes, work, comm);
    struct tb_error ignored;

    for (int i = 0; i < lanes->count; i++) {
        struct tb_gpu_lane *lane = &lanes->items[i];

        while (lane->is_busy && tb_gpu_select(lanes->gpu, &ignored) == TB_OK) {
            /* A stream in error runs nothing more, but one failed signal says nothing of the next.
             */
            if (poll_lane(lanes->gpu->ops, work, lane, &ignored) != TB_OK && !work->by_signals)
                lane->is_busy = false;
            if (lane->is_busy)
                (void)tb_gpu_watch_check(&watch, &ignored);
        }
    }
}
