/* The time that it takes to launch a kernel. */
#include "presets/probes/records.h"

#define MAX_GRID_SIZE 65535

struct empty {
    struct tb_int_list batch_sizes, block_sizes, grid_sizes;
    int num_gpus;
    GpuLaunchTime *per_iteration;
    struct tb_records records;
};

static const struct tb_record_column columns[] = {
    {"BatS", "batchSize", 0},
    {"GrdS", "gridSize", 0},
    {"BlkS", "blockSize", 0},
    {"Rank", "rank", 0},
    {"GPU", "gpu", 0},
    {"EvtMin", "eventMinUsec", 3},
    {"EvtAvg", "eventAvgUsec", 3},
    {"EvtMax", "eventMaxUsec", 3},
    {"CpuMin", "hostMinUsec", 3},
    {"CpuAvg", "hostAvgUsec", 3},
    {"CpuMax", "hostMaxUsec", 3},
    {0},
};

static const struct tb_option options[] = {
    {"BATCHSIZES", TB_OPT_INT_LIST(struct empty, batch_sizes), .fallback = "1,16,256", .min = 1,
     .help = "Numbers of kernels in one timed batch"},
    TB_ROW_BLOCK_SIZES(struct empty, block_sizes, "256", 1),
    {"GRIDSIZES", TB_OPT_INT_LIST(struct empty, grid_sizes), .detect = tb_detect_num_cus,
     .fallback_help = "the CU count", .min = 1, .max = MAX_GRID_SIZE,
     .help = "Threadblock counts to try"},
    TB_ROW_NUM_GPUS(struct empty, num_gpus),
    {0},
};

static tb_status configure(struct tb_session *session, void *settings, struct tb_error *err)
{
    struct empty *self = settings;

    TB_TRY(tb_need_gpus(session, self->num_gpus, 1, err));
    TB_TRY(tb_need_counted_iterations(session, err));
    TB_TRY(tb_need_few_combinations(
        (double)self->batch_sizes.count * self->grid_sizes.count * self->block_sizes.count, err));
    self->per_iteration =
        tb_array_new((size_t)session->config->general.numIterations, sizeof *self->per_iteration);
    return self->per_iteration == NULL ? tb_error_no_memory(err) : TB_OK;
}

static tb_status measure_gpu(struct tb_session *session, struct empty *self,
                             const GpuLaunchProbe *probe, int gpu, struct tb_error *err)
{
    tb_status status =
        tb_gpu_probe_launches(session->context, gpu, probe, self->per_iteration, err);
    struct tb_totals event = TB_NO_TOTALS, host = TB_NO_TOTALS;

    for (int i = 0; status == TB_OK && i < probe->numIterations; i++) {
        tb_totals_add(&event, self->per_iteration[i].eventUsec);
        tb_totals_add(&host, self->per_iteration[i].hostUsec);
    }
    // clang-format off
    json_t *fields = json_pack("{si si si so so so so so so}",
        "batchSize", probe->batchSize, "gridSize", probe->gridSize, "blockSize", probe->blockSize,
        "eventMinUsec", tb_json_cell(event.min),
        "eventAvgUsec", tb_json_cell(event.mean),
        "eventMaxUsec", tb_json_cell(event.max),
        "hostMinUsec", tb_json_cell(host.min),
        "hostAvgUsec", tb_json_cell(host.mean),
        "hostMaxUsec", tb_json_cell(host.max));
    // clang-format on

    return tb_records_add(session, &self->records, gpu, fields, status, err);
}

static tb_status measure_batch(struct tb_session *session, struct empty *self, int batch_size,
                               struct tb_error *err)
{
    const GeneralOptions *general = &session->config->general;

    for (int grid = 0; grid < self->grid_sizes.count; grid++) {
        for (int block = 0; block < self->block_sizes.count; block++) {
            GpuLaunchProbe probe = {batch_size, self->grid_sizes.items[grid],
                                    self->block_sizes.items[block], general->numWarmups,
                                    general->numIterations};

            for (int gpu = 0; gpu < self->num_gpus; gpu++)
                TB_TRY(measure_gpu(session, self, &probe, gpu, err));
            TB_TRY(tb_records_gather(session, &self->records, err));
        }
    }
    return TB_OK;
}

static tb_status run(struct tb_session *session, void *settings, struct tb_error *err)
{
    struct empty *self = settings;

    tb_warn_of_shared_hosts(session, TB_SHARED_GPUS);
    tb_warn_of_unused_variables(session, "NUM_ITERATIONS NUM_WARMUPS");
    tb_warn_of_unused_size(session);
    tb_print("Microseconds for each launch of an empty kernel, by events and by the host clock\n");
    for (int batch = 0; batch < self->batch_sizes.count; batch++)
        TB_TRY(measure_batch(session, self, self->batch_sizes.items[batch], err));
    TB_TRY(tb_records_print(session, &self->records, columns, err));
    return tb_records_finish(session, &self->records, err);
}

static void release(void *settings)
{
    struct empty *self = settings;

    tb_records_release(&self->records);
    free(self->per_iteration);
}

const struct tb_preset tb_empty_preset = {
    .name = "empty",
    .description = "Launch latency of an empty kernel",
    .arguments = "",
    .heading = "Empty Kernel Related",
    .options = options,
    .settings_bytes = sizeof(struct empty),
    .defaults = (const struct tb_preset_default[]){{"NUM_ITERATIONS", "5"}, {0}},
    .configure = configure,
    .run = run,
    .release = release,
};
