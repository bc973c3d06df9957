/* What scaling and schmoo share: one GPU, with each of a range of CU counts. */
#ifndef TB_CLIENT_PRESETS_PAIRS_CU_RANGE_H
#define TB_CLIENT_PRESETS_PAIRS_CU_RANGE_H

#include "presets/pairs/peers.h"

struct tb_cu_range {
    int gpu;
    int first, last;
};

// clang-format off
#define TB_ROWS_CU_RANGE(owner)                                                                    \
    {"LOCAL_IDX", TB_OPT_INT(owner, range.gpu), .help = "The GPU that executes"},                  \
    TB_ROW_SUBEXECS("SWEEP_MIN", owner, range.first, "1", "First CU count"),                       \
    TB_ROW_SUBEXECS("SWEEP_MAX", owner, range.last, "32", "Last CU count")
// clang-format on

static inline tb_status tb_cu_range_check(const struct tb_session *session,
                                          const struct tb_cu_range *range, int min_gpus,
                                          struct tb_error *err)
{
    int num_gpus = tb_detect_num_gpus(session->topology);

    TB_TRY(tb_need_gpus(session, num_gpus, min_gpus, err));
    TB_TRY(tb_need_gpu_index("LOCAL_IDX", range->gpu, num_gpus, err));
    return tb_need_sweep_range(range->first, range->last, err);
}

#endif
