/* Streams, and the work that goes into them. */
#include "hip_module.h"

/*
 * hipMemcpyDeviceToDeviceNoCU, without which a copy inside one GPU is a kernel. Between GPUs, older
 * releases ignore it and some newer ones fail on it.
 */
#define COPY_BY_ENGINE ((hipMemcpyKind)1024)

tb_status hip_create_stream(const uint32_t *cu_mask, unsigned num_words, void **stream,
                            struct tb_error *err)
{
    hipStream_t created;

    if (num_words > 0)
        TB_TRY(HIP(hipExtStreamCreateWithCUMask, &created, num_words, cu_mask));
    else
        TB_TRY(HIP(hipStreamCreateWithFlags, &created, hipStreamNonBlocking));
    *stream = created;
    return TB_OK;
}

void hip_destroy_stream(void *stream)
{
    hipStreamDestroy(stream);
}

/*
 * The query itself queues the barrier that writes caches back. hipStreamSynchronize() may queue
 * another, and wait with no deadline behind any stream that shares the hardware queue.
 */
tb_status hip_poll_stream(void *stream, bool *idle, struct tb_error *err)
{
    hipError_t result = hipStreamQuery(stream);

    *idle = result == hipSuccess;
    return result == hipErrorNotReady ? TB_OK : hip_check("hipStreamQuery", result, err);
}

tb_status hip_create_event(void **event, struct tb_error *err)
{
    hipEvent_t created;

    TB_TRY(HIP(hipEventCreate, &created));
    *event = created;
    return TB_OK;
}

void hip_destroy_event(void *event)
{
    hipEventDestroy(event);
}

tb_status hip_record_event(void *stream, void *event, struct tb_error *err)
{
    return HIP(hipEventRecord, event, stream);
}

tb_status hip_time_events(void *start, void *stop, double *elapsed_ms, struct tb_error *err)
{
    float ms;

    TB_TRY(HIP(hipEventElapsedTime, &ms, start, stop));
    *elapsed_ms = ms;
    return TB_OK;
}

tb_status hip_set_bytes(void *stream, void *memory, unsigned char byte, size_t num_bytes,
                        struct tb_error *err)
{
    return HIP(hipMemsetAsync, memory, byte, num_bytes, stream);
}

tb_status hip_copy(void *stream, const struct tb_gpu_copy *copy, struct tb_error *err)
{
    bool by_engine = copy->src_gpu != TB_GPU_HOST && copy->dst_gpu == copy->src_gpu &&
                     hip_runtime.version >= ROCM_VERSION(6, 1);

    return HIP(hipMemcpyAsync, copy->dst, copy->src, copy->num_bytes,
               by_engine ? COPY_BY_ENGINE : hipMemcpyDefault, stream);
}

tb_status hip_copy_batch(void *stream, const struct tb_gpu_batch *batch, struct tb_error *err)
{
    size_t failed;

    return hip_check("hipMemcpyBatchAsync",
                     hip_runtime.copy_batch(batch->dsts, batch->srcs, batch->sizes, batch->count,
                                            NULL, NULL, 0, &failed, stream),
                     err);
}

tb_status hip_launch(void *stream, const struct tb_gpu_launch *launch, struct tb_error *err)
{
    void *parameters[] = {launch->arguments};

    return HIP(hipModuleLaunchKernel, launch->kernel, launch->num_blocks, 1, 1, launch->num_threads,
               1, 1, launch->shared_bytes, stream, parameters, NULL);
}
