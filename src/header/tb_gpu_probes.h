/*
 * Measurements of one GPU that are not Transfers.
 *
 * They use a GPU of the caller's own rank, and are not collective: one that fails leaves the other
 * ranks to go on.
 */
#ifndef TB_GPU_PROBES_H
#define TB_GPU_PROBES_H

#include "tb_context.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct GpuReadProbe {
    MemType memType; /* of the GPU's own memory */
    size_t numBytes; /* a multiple of 4 */
    int numBuffers;  /* read in turn, so that no cache holds the next */
    int numSubExecs;
    int blockSize;
    int unrollFactor;
    int elemBytes;    /* of each load: 4, 8 or 16 */
    int nonTemporal;  /* AMD only */
    int useWallClock; /* time by the kernel's own clock, and not by events round it */
    int prewarmMsec;
    int numIterations;
} GpuReadProbe;

/** Times a kernel that only reads. @param perIterMsec has room for `numIterations` */
tb_status tb_gpu_probe_reads(struct tb_context *context, int gpu, const GpuReadProbe *probe,
                             double *perIterMsec, struct tb_error *err);

typedef struct GpuLaunchProbe {
    int batchSize; /* kernels in one timed batch */
    int gridSize;
    int blockSize;
    int numWarmups; /* untimed batches */
    int numIterations;
} GpuLaunchProbe;

/** A batch's duration divided by its size. */
typedef struct GpuLaunchTime {
    double eventUsec;
    double hostUsec;
} GpuLaunchTime;

/** Times batches of empty kernels. @param perIter has room for `numIterations` */
tb_status tb_gpu_probe_launches(struct tb_context *context, int gpu, const GpuLaunchProbe *probe,
                                GpuLaunchTime *perIter, struct tb_error *err);

typedef struct GpuClockProbe {
    int numBlocks;     /* 0: one for each XCC */
    int numTimestamps; /* read back to back in each block, to find what one costs */
    int useBarrier;    /* the blocks meet first; without it, the spread includes their dispatch */
    uint32_t xccMask;  /* the XCCs that count; 0 for all */
} GpuClockProbe;

typedef struct GpuClockSpread {
    uint64_t deltaCycles; /* between the earliest and the latest of the blocks' first readings */
    double deltaUsec;
    double timestampUsec; /* the mean cost of one reading */
} GpuClockSpread;

/** Reads the GPU's clock on every XCC at once. */
tb_status tb_gpu_probe_clocks(struct tb_context *context, int gpu, const GpuClockProbe *probe,
                              GpuClockSpread *spread, struct tb_error *err);

#ifdef __cplusplus
}
#endif

#endif
