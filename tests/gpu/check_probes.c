/* Runs each probe, and prints its figures as one line of JSON for the caller to judge. */
#include "check.h"
#include "tb_gpu_probes.h"

#define NUM_ITERATIONS 3
#define READ_BYTES     ((size_t)1 << 20)

tb_status check_probes(struct tb_context *context, struct tb_random *random, struct tb_error *err)
{
    const GpuReadProbe reads = {.memType = MEM_GPU,
                                .numBytes = READ_BYTES,
                                .numBuffers = 2,
                                .numSubExecs = 4,
                                .blockSize = 256,
                                .unrollFactor = 4,
                                .elemBytes = PICK(random, 4, 8, 16),
                                .useWallClock = 1,
                                .prewarmMsec = 1,
                                .numIterations = NUM_ITERATIONS};
    const GpuLaunchProbe launches = {.batchSize = 600,
                                     .gridSize = 2,
                                     .blockSize = 64,
                                     .numWarmups = 1,
                                     .numIterations = NUM_ITERATIONS};
    GpuClockProbe clocks = {.numTimestamps = 100, .useBarrier = 1};
    double read_ms[NUM_ITERATIONS];
    GpuLaunchTime launch_times[NUM_ITERATIONS];
    GpuClockSpread all, some;

    TB_TRY(tb_gpu_probe_reads(context, 0, &reads, read_ms, err));
    TB_TRY(tb_gpu_probe_launches(context, 0, &launches, launch_times, err));
    TB_TRY(tb_gpu_probe_clocks(context, 0, &clocks, &all, err));
    clocks.xccMask = 0x5;
    TB_TRY(tb_gpu_probe_clocks(context, 0, &clocks, &some, err));
    printf("{\"readGbps\": %g, \"eventUsec\": %g, \"hostUsec\": %g, \"deltaUsec\": %g, "
           "\"maskedDeltaCycles\": %llu, \"timestampUsec\": %g}\n",
           (double)READ_BYTES / read_ms[NUM_ITERATIONS - 1] / 1e6,
           launch_times[NUM_ITERATIONS - 1].eventUsec, launch_times[NUM_ITERATIONS - 1].hostUsec,
           all.deltaUsec, (unsigned long long)some.deltaCycles, all.timestampUsec);
    EXPECT(tb_gpu_probe_clocks(context, context->machine.topology.numGpus, &clocks, &all, err) ==
               TB_ERR_INVALID,
           "a GPU that does not exist was probed");
    return TB_OK;
}
