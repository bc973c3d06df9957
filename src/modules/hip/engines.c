/* Copies through HSA, which can name the engine. */
#include "hip_module.h"

tb_status hip_create_signal(uint64_t *signal, struct tb_error *err)
{
    hsa_signal_t created;

    TB_TRY(HSA(hsa_signal_create, 0, 0, NULL, &created));
    *signal = created.handle;
    return TB_OK;
}

void hip_destroy_signal(uint64_t signal)
{
    hsa_signal_destroy((hsa_signal_t){signal});
}

static hsa_agent_t agent_of(int gpu)
{
    return gpu == TB_GPU_HOST ? hip_runtime.host : hip_runtime.gpus[gpu];
}

static tb_status start_copy(const struct tb_gpu_copy *copy, int engine, hsa_signal_t signal,
                            struct tb_error *err)
{
    hsa_agent_t dst = agent_of(copy->dst_gpu), src = agent_of(copy->src_gpu);

    if (engine < 0)
        return HSA(hsa_amd_memory_async_copy, copy->dst, dst, copy->src, src, copy->num_bytes, 0,
                   NULL, signal);
    if (hip_runtime.copy_on_engine == NULL)
        return tb_error_set(err, TB_ERR_UNSUPPORTED, "that needs ROCm 5.7 or later");
    return hsa_check("hsa_amd_memory_async_copy_on_engine",
                     hip_runtime.copy_on_engine(copy->dst, dst, copy->src, src, copy->num_bytes, 0,
                                                NULL, signal, 1U << engine, true),
                     err);
}

tb_status hip_copy_on_engine(const struct tb_gpu_copy *copy, int engine, uint64_t signal,
                             struct tb_error *err)
{
    const hsa_signal_t completion = {signal};

    hsa_signal_store_screlease(completion, 1);
    if (start_copy(copy, engine, completion, err) == TB_OK)
        return TB_OK;
    hsa_signal_store_screlease(completion, 0);
    if (engine >= 0)
        tb_error_locate(err, "cannot copy with engine %d", engine);
    return err->status;
}

tb_status hip_poll_signal(uint64_t signal, bool *done, struct tb_error *err)
{
    hsa_signal_value_t value = hsa_signal_load_scacquire((hsa_signal_t){signal});

    *done = value <= 0;
    if (value < 0)
        return tb_error_set(err, TB_ERR_DEVICE, "the copy engine reported an error");
    return TB_OK;
}
