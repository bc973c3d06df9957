/* Filling, resetting and comparing GPU memory. */
#include "modules/kernels/arguments.h"
#include "platform/gpu/gpu_device.h"
#include "platform/gpu/gpu_memory.h"

#define BLOCKS_PER_CU    8
#define WORDS_PER_THREAD 16

static struct tb_gpu *gpu_of(const struct tb_buffer *buffer)
{
    return &buffer->machine->gpus->devices[buffer->device.memIndex];
}

static tb_status leave(struct tb_gpu *gpu, const char *action, tb_status status,
                       struct tb_error *err)
{
    tb_gpu_leave(gpu);
    if (status != TB_OK)
        tb_error_locate(err, "cannot %s the memory of GPU %d", action, gpu->index);
    return status;
}

/* `gpu->pattern` gets the word in which a comparison leaves its finding, and then the tile. */
static tb_status run_pattern_kernel(struct tb_gpu *gpu, const char *name,
                                    const struct tb_buffer *buffer, struct tb_tile tile,
                                    struct tb_error *err)
{
    size_t num_words = buffer->num_bytes / sizeof(uint32_t);
    size_t period = TB_MIN(tile.period, num_words);
    size_t num_blocks = TB_MIN(num_words / (TB_PATTERN_THREADS * WORDS_PER_THREAD) + 1,
                               (size_t)gpu->info.numCus * BLOCKS_PER_CU);
    struct tb_pattern_arguments arguments = {.words = (uint32_t *)tb_buffer_data(buffer),
                                             .num_words = num_words,
                                             .period = period,
                                             .num_threads = num_blocks * TB_PATTERN_THREADS};
    struct tb_gpu_launch launch = {NULL, (unsigned)num_blocks, TB_PATTERN_THREADS, 0, &arguments};

    TB_TRY(tb_gpu_find_kernel(gpu, name, 0, &launch.kernel, err));
    TB_TRY(tb_gpu_scratch_reserve_device(gpu, &gpu->pattern,
                                         sizeof(uint64_t) + period * sizeof(uint32_t), err));
    arguments.first_wrong = gpu->pattern.on_device;
    arguments.tile = (uint32_t *)(arguments.first_wrong + 1);
    TB_TRY(tb_gpu_upload(gpu, arguments.tile, tile.words, period * sizeof(uint32_t), err));
    TB_TRY(gpu->ops->set_bytes(gpu->stream, arguments.first_wrong, 0xFF, sizeof(uint64_t), err));
    TB_TRY(gpu->ops->launch(gpu->stream, &launch, err));
    return tb_gpu_finish(gpu, buffer->num_bytes, err);
}

tb_status tb_gpu_memory_fill(struct tb_buffer *buffer, struct tb_tile tile, struct tb_error *err)
{
    struct tb_gpu *gpu = gpu_of(buffer);

    TB_TRY(tb_gpu_enter(gpu, err));
    return leave(gpu, "fill", run_pattern_kernel(gpu, "tb_fill", buffer, tile, err), err);
}

tb_status tb_gpu_memory_reset(struct tb_buffer *buffer, unsigned char byte, struct tb_error *err)
{
    struct tb_gpu *gpu = gpu_of(buffer);
    tb_status status;

    TB_TRY(tb_gpu_enter(gpu, err));
    status = gpu->ops->set_bytes(gpu->stream, tb_buffer_data(buffer), byte, buffer->num_bytes, err);
    if (status == TB_OK)
        status = tb_gpu_finish(gpu, buffer->num_bytes, err);
    return leave(gpu, "reset", status, err);
}

static tb_status compare_on_device(struct tb_gpu *gpu, const struct tb_buffer *buffer,
                                   struct tb_tile tile, struct tb_mismatch *mismatch,
                                   struct tb_error *err)
{
    uint64_t index;

    TB_TRY(run_pattern_kernel(gpu, "tb_compare", buffer, tile, err));
    TB_TRY(tb_gpu_download(gpu, gpu->pattern.on_device, sizeof index, err));
    memcpy(&index, gpu->staging.on_host, sizeof index);
    if (index == UINT64_MAX)
        return TB_OK;
    TB_TRY(tb_gpu_download(gpu, tb_buffer_data(buffer) + index * sizeof(uint32_t), sizeof(uint32_t),
                           err));
    *mismatch = (struct tb_mismatch){true, index, *(const uint32_t *)gpu->staging.on_host};
    return TB_OK;
}

/* @p words are the buffer's from word @p first on. */
static void compare_words(const uint32_t *words, size_t first, size_t count, struct tb_tile tile,
                          struct tb_mismatch *mismatch)
{
    size_t phase = first % tile.period;

    for (size_t i = 0; i < count; i++) {
        if (words[i] != tile.words[phase]) {
            *mismatch = (struct tb_mismatch){true, first + i, words[i]};
            return;
        }
        phase = phase + 1 == tile.period ? 0 : phase + 1;
    }
}

static tb_status compare_on_host(struct tb_gpu *gpu, const struct tb_buffer *buffer,
                                 struct tb_tile tile, struct tb_mismatch *mismatch,
                                 struct tb_error *err)
{
    for (size_t at = 0; at < buffer->num_bytes && !mismatch->found; at += TB_GPU_STAGING_BYTES) {
        size_t num_bytes = TB_MIN(buffer->num_bytes - at, TB_GPU_STAGING_BYTES);

        TB_TRY(tb_gpu_download(gpu, tb_buffer_data(buffer) + at, num_bytes, err));
        compare_words(gpu->staging.on_host, at / sizeof(uint32_t), num_bytes / sizeof(uint32_t),
                      tile, mismatch);
    }
    return TB_OK;
}

static tb_status compare(struct tb_gpu *gpu, const struct tb_buffer *buffer, struct tb_tile tile,
                         const DataOptions *data, struct tb_mismatch *mismatch,
                         struct tb_error *err)
{
    if (gpu->ops->flush_rdma_writes != NULL)
        TB_TRY(gpu->ops->flush_rdma_writes(err));
    if (!data->validateDirect)
        return (data->validateOnDevice ? compare_on_device : compare_on_host)(gpu, buffer, tile,
                                                                              mismatch, err);
    if (gpu->ops->runtime != GPU_RUNTIME_HIP || !gpu->info.largeBar)
        return tb_error_set(err, TB_ERR_UNSUPPORTED,
                            "VALIDATE_DIRECT needs an AMD GPU with large BAR");
    compare_words((const uint32_t *)tb_buffer_data(buffer), 0, buffer->num_bytes / sizeof(uint32_t),
                  tile, mismatch);
    return TB_OK;
}

tb_status tb_gpu_memory_compare(struct tb_buffer *buffer, struct tb_tile tile,
                                const DataOptions *data, struct tb_mismatch *mismatch,
                                struct tb_error *err)
{
    struct tb_gpu *gpu = gpu_of(buffer);

    *mismatch = (struct tb_mismatch){0};
    TB_TRY(tb_gpu_enter(gpu, err));
    return leave(gpu, "validate", compare(gpu, buffer, tile, data, mismatch, err), err);
}
