/* How well the clocks of a GPU's XCCs agree. */
#include "presets/probes/records.h"

struct wallclock {
    int num_gpus;
    int xcc_mask;
    GpuClockProbe probe;
    struct tb_records records;
};

static const struct tb_record_column columns[] = {
    {"Rank", "rank", 0},
    {"GPU", "gpu", 0},
    {"Iter", "iteration", 0},
    {"Delta(cycles)", "deltaCycles", 0},
    {"Delta(usec)", "deltaUsec", 2},
    {"TS cost(usec)", "timestampUsec", 4},
    {0},
};

static const struct tb_option options[] = {
    TB_ROW_NUM_GPUS(struct wallclock, num_gpus),
    {"NUM_TIMESTAMPS", TB_OPT_INT(struct wallclock, probe.numTimestamps), .fallback = "10000",
     .min = 1, .max = 1000000, .help = "Readings in a row, to find what one costs"},
    {"USE_BARRIER", TB_OPT_FLAG(struct wallclock, probe.useBarrier), .fallback = "1",
     .help = "The threadblocks meet before they read the clock"},
    {"USE_BLOCKCOUNT", TB_OPT_INT(struct wallclock, probe.numBlocks), .max = 1024,
     .help = "Threadblocks that read the clock; 0: one for each XCC"},
    {"XCC_MASK", TB_OPT_INT(struct wallclock, xcc_mask),
     .help = "A bit for each XCC that counts; 0: all"},
    {0},
};

static tb_status configure(struct tb_session *session, void *settings, struct tb_error *err)
{
    struct wallclock *self = settings;

    TB_TRY(tb_need_gpus(session, self->num_gpus, 1, err));
    if (tb_job_has_nvidia_gpus(session->topology))
        return tb_error_set(err, TB_ERR_UNSUPPORTED,
                            "wallclock compares the clocks of XCCs, which only AMD GPUs have");
    self->probe.xccMask = (uint32_t)self->xcc_mask;
    return tb_need_counted_iterations(session, err);
}

static tb_status measure_gpu(struct tb_session *session, struct wallclock *self, int gpu,
                             struct tb_error *err)
{
    tb_status status = TB_OK;

    for (int i = 0; i < session->config->general.numIterations && status == TB_OK; i++) {
        GpuClockSpread spread = {0};

        TB_TRY(tb_ranks_keep_alive(session->context, err));
        status = tb_gpu_probe_clocks(session->context, gpu, &self->probe, &spread, err);
        // clang-format off
        json_t *fields = json_pack("{si so so so}",
            "iteration", i + 1,
            "deltaCycles", status == TB_OK ? json_integer((json_int_t)spread.deltaCycles) : json_null(),
            "deltaUsec", tb_json_figure(status == TB_OK, spread.deltaUsec),
            "timestampUsec", tb_json_figure(status == TB_OK, spread.timestampUsec));
        // clang-format on

        TB_TRY(tb_records_add(session, &self->records, gpu, fields, status, err));
    }
    return TB_OK;
}

static double number_at(const json_t *record, const char *key)
{
    return json_number_value(json_object_get(record, key));
}

/** @param sign 1 for the largest, -1 for the smallest */
static void print_extreme(const json_t *records, const char *name, int sign)
{
    const json_t *record, *found = NULL;
    size_t index;

    json_array_foreach (records, index, record) {
        if (json_is_null(json_object_get(record, "error")) &&
            (found == NULL ||
             sign * number_at(record, "deltaUsec") > sign * number_at(found, "deltaUsec")))
            found = record;
    }
    if (found != NULL)
        tb_print("%s Delta detected: %.0f cycles (%.2f usec) on rank %.0f GPU %.0f\n", name,
                 number_at(found, "deltaCycles"), number_at(found, "deltaUsec"),
                 number_at(found, "rank"), number_at(found, "gpu"));
}

static tb_status run(struct tb_session *session, void *settings, struct tb_error *err)
{
    struct wallclock *self = settings;

    tb_warn_of_shared_hosts(session, TB_SHARED_GPUS);
    tb_warn_of_unused_variables(session, "NUM_ITERATIONS");
    tb_warn_of_unused_size(session);
    tb_print("Spread of the clock among the XCCs of each GPU\n");
    for (int gpu = 0; gpu < self->num_gpus; gpu++)
        TB_TRY(measure_gpu(session, self, gpu, err));
    TB_TRY(tb_records_gather(session, &self->records, err));
    TB_TRY(tb_records_print(session, &self->records, columns, err));
    print_extreme(self->records.all, "Minimum", -1);
    print_extreme(self->records.all, "Maximum", 1);
    return tb_records_finish(session, &self->records, err);
}

static void release(void *settings)
{
    tb_records_release(&((struct wallclock *)settings)->records);
}

const struct tb_preset tb_wallclock_preset = {
    .name = "wallclock",
    .description = "Agreement of the clock among each GPU's XCCs (AMD)",
    .arguments = "",
    .heading = "WallClock Related",
    .options = options,
    .settings_bytes = sizeof(struct wallclock),
    .configure = configure,
    .run = run,
    .release = release,
};
