/* The double of libhsa-runtime64. Agents come in another order than HIP's devices. */
#include "sim.h"

#include <hsa/hsa_ext_amd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOST_AGENT        7000
#define FIRST_GPU_AGENT   9000
#define NUM_PLAIN_ENGINES 2
#define POOL_UNCACHED     8
#define POOL_OF_LDS       'L'

struct signal {
    hsa_signal_value_t value;
    bool is_copying;
    struct sim_stream queue;
};

/* The header declares these two without a prototype. */
hsa_status_t hsa_init(void);
hsa_status_t hsa_shut_down(void);

/* What the headers of ROCm 5.2 lack. */
#if HSA_AMD_INTERFACE_VERSION_MINOR == 0
typedef unsigned hsa_amd_sdma_engine_id_t;
hsa_status_t hsa_amd_portable_export_dmabuf(const void *ptr, size_t size, int *dmabuf,
                                            uint64_t *offset);
hsa_status_t hsa_amd_portable_close_dmabuf(int dmabuf);
hsa_status_t
hsa_amd_memory_async_copy_on_engine(void *dst, hsa_agent_t dst_agent, const void *src,
                                    hsa_agent_t src_agent, size_t size, uint32_t num_dep_signals,
                                    const hsa_signal_t *dep_signals, hsa_signal_t completion_signal,
                                    hsa_amd_sdma_engine_id_t engine_id, bool force_copy_on_sdma);
#endif

static atomic_int num_users;

static hsa_status_t answer(enum sim_result result)
{
    if (result == SIM_OK)
        return HSA_STATUS_SUCCESS;
    return result == SIM_INVALID ? HSA_STATUS_ERROR_INVALID_ARGUMENT : HSA_STATUS_ERROR;
}

/* Logs the call, and returns from it if it comes too early or the test wants it to fail. */
#define CALL(...)                                                                                  \
    do {                                                                                           \
        if (num_users == 0)                                                                        \
            return answer(SIM_REFUSE("HSA is not initialised"));                                   \
        if (DOUBLE_CALL(__VA_ARGS__))                                                              \
            return HSA_STATUS_ERROR;                                                               \
    } while (0)

static hsa_agent_t agent_of(int gpu)
{
    return (hsa_agent_t){(uint64_t)(gpu == SIM_HOST ? HOST_AGENT : FIRST_GPU_AGENT - gpu)};
}

static int gpu_of(hsa_agent_t agent)
{
    return agent.handle == HOST_AGENT ? SIM_HOST : (int)(FIRST_GPU_AGENT - agent.handle);
}

static struct signal *signal_of(hsa_signal_t signal)
{
    return (struct signal *)signal.handle;
}

hsa_status_t hsa_init(void)
{
    if (DOUBLE_CALL("users=%d", num_users))
        return HSA_STATUS_ERROR;
    num_users++;
    double_count("HSA runtime", 1);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down(void)
{
    double_count("HSA runtime", -1);
    return answer(num_users-- > 0 ? SIM_OK : SIM_REFUSE("HSA is not initialised"));
}

hsa_status_t hsa_status_string(hsa_status_t status, const char **status_string)
{
    *status_string = status == HSA_STATUS_ERROR_INVALID_ARGUMENT
                         ? "HSA_STATUS_ERROR_INVALID_ARGUMENT"
                         : "HSA_STATUS_ERROR";
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*callback)(hsa_agent_t agent, void *data), void *data)
{
    hsa_status_t status = HSA_STATUS_SUCCESS;

    CALL("gpus=%d", sim.num_gpus);
    for (int gpu = sim.num_gpus - 1; gpu >= SIM_HOST && status == HSA_STATUS_SUCCESS; gpu--)
        status = callback(agent_of(gpu), data);
    return status;
}

static enum sim_result describe_gpu(const struct sim_gpu *gpu, int attribute, void *value)
{
    long num_plain = gpu->engines < NUM_PLAIN_ENGINES ? gpu->engines : NUM_PLAIN_ENGINES;

    switch (attribute) {
    case HSA_AGENT_INFO_NAME:
        snprintf(value, 64, "%s", gpu->arch);
        return SIM_OK;
    case 0xA016: /* HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY */
        *(uint64_t *)value = (uint64_t)gpu->clock_khz * 1000;
        return SIM_OK;
    case 0xA10A: /* HSA_AMD_AGENT_INFO_NUM_SDMA_ENG */
        *(uint32_t *)value = (uint32_t)num_plain;
        return SIM_OK;
    case 0xA10B: /* HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG */
        *(uint32_t *)value = (uint32_t)(gpu->engines - num_plain);
        return SIM_OK;
    case 0xA111: /* HSA_AMD_AGENT_INFO_NUM_XCC */
        *(uint32_t *)value = (uint32_t)gpu->xccs;
        return SIM_OK;
    default:
        return SIM_REFUSE("attribute %#x is unknown", (unsigned)attribute);
    }
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value)
{
    int gpu = gpu_of(agent);

    CALL("gpu=%d attribute=%d", gpu, (int)attribute);
    if (attribute == HSA_AGENT_INFO_DEVICE) {
        *(hsa_device_type_t *)value = gpu == SIM_HOST ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU;
        return HSA_STATUS_SUCCESS;
    }
    if (sim_check_gpu(gpu) != SIM_OK)
        return HSA_STATUS_ERROR_INVALID_AGENT;
    return answer(describe_gpu(&sim.gpus[gpu], (int)attribute, value));
}

/* A pool's handle is the letter of its kind of memory. */
hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*callback)(hsa_amd_memory_pool_t memory_pool, void *data),
    void *data)
{
    hsa_status_t status = HSA_STATUS_SUCCESS;
    int gpu = gpu_of(agent);

    CALL("gpu=%d", gpu);
    if (sim_check_gpu(gpu) != SIM_OK)
        return HSA_STATUS_ERROR_INVALID_AGENT;
    for (const char *kind = "GUFL"; *kind != '\0' && status == HSA_STATUS_SUCCESS; kind++) {
        if (*kind == POOL_OF_LDS || strchr(sim.gpus[gpu].kinds, *kind) != NULL)
            status = callback((hsa_amd_memory_pool_t){(uint64_t)*kind}, data);
    }
    return status;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t memory_pool,
                                          hsa_amd_memory_pool_info_t attribute, void *value)
{
    uint64_t kind = memory_pool.handle;

    CALL("attribute=%d", (int)attribute);
    if (attribute == HSA_AMD_MEMORY_POOL_INFO_SEGMENT)
        *(hsa_amd_segment_t *)value =
            kind == POOL_OF_LDS ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL;
    else if (attribute != HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS || kind == POOL_OF_LDS)
        return answer(SIM_REFUSE("the pool has no attribute %d", (int)attribute));
    else if (kind == 'G')
        *(uint32_t *)value = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    else
        *(uint32_t *)value =
            kind == 'U' ? POOL_UNCACHED : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_pointer_info(const void *ptr, hsa_amd_pointer_info_t *info,
                                  void *(*alloc)(size_t), uint32_t *num_agents_accessible,
                                  hsa_agent_t **accessible)
{
    const struct sim_region *region = sim_region_of(ptr);

    CALL("size=%u", info->size);
    if (region == NULL || info->size == 0 || alloc != NULL || num_agents_accessible != NULL ||
        accessible != NULL)
        return answer(SIM_REFUSE("the double tells only the owner of known memory"));
    info->agentOwner = agent_of(region->gpu);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_portable_export_dmabuf(const void *ptr, size_t size, int *dmabuf,
                                            uint64_t *offset)
{
    enum sim_result result;

    CALL("address=%zu size=%zu", (size_t)ptr, size);
    result = sim_export(ptr, size, dmabuf, offset);
    double_count("dma-buf export", result == SIM_OK);
    return answer(result);
}

hsa_status_t hsa_amd_portable_close_dmabuf(int dmabuf)
{
    double_log(__func__, "fd=%d", dmabuf);
    double_count("dma-buf export", -1);
    return answer(close(dmabuf) == 0 ? SIM_OK : SIM_REFUSE("%d is not open", dmabuf));
}

hsa_status_t hsa_signal_create(hsa_signal_value_t initial_value, uint32_t num_consumers,
                               const hsa_agent_t *consumers, hsa_signal_t *signal)
{
    struct signal *created;

    CALL("value=%ld", (long)initial_value);
    if (num_consumers > 0 && consumers == NULL)
        return answer(SIM_REFUSE("the consumers are missing"));
    created = sim_new_object(sizeof *created);
    created->value = initial_value;
    signal->handle = (uint64_t)created;
    double_count("HSA signal", 1);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal)
{
    if (signal_of(signal)->is_copying)
        return answer(SIM_REFUSE("a copy still needs the signal"));
    free(signal_of(signal));
    double_count("HSA signal", -1);
    return HSA_STATUS_SUCCESS;
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value)
{
    if (signal_of(signal)->is_copying)
        DOUBLE_VIOLATION("a copy still needs the signal");
    signal_of(signal)->value = value;
}

/* Failing this call stands for a copy that ends in error. */
hsa_signal_value_t hsa_signal_load_scacquire(hsa_signal_t signal)
{
    struct signal *own = signal_of(signal);

    if (own->is_copying && sim_poll(&own->queue) == SIM_OK) {
        own->is_copying = false;
        own->value = double_fails(__func__) ? -1 : own->value - 1;
    }
    return own->value;
}

static enum sim_result start_copy(void *dst, int dst_gpu, const void *src, int src_gpu, size_t size,
                                  struct signal *signal)
{
    const struct sim_region *to = sim_region_of(dst), *from = sim_region_of(src);

    if (to == NULL || from == NULL || to->kind == SIM_HOST_REGISTERED ||
        from->kind == SIM_HOST_REGISTERED)
        return SIM_REFUSE("HSA needs pinned memory, by its address on the GPUs");
    if ((to->gpu != SIM_HOST && to->gpu != dst_gpu) ||
        (from->gpu != SIM_HOST && from->gpu != src_gpu))
        return SIM_REFUSE("an agent does not own its memory");
    if (signal->is_copying || signal->value != 1)
        return SIM_REFUSE("the signal is in use, or is not 1");
    signal->queue.gpu = src_gpu != SIM_HOST ? src_gpu : dst_gpu;
    SIM_TRY(sim_check_gpu(signal->queue.gpu));
    if (to->gpu != SIM_HOST && from->gpu != SIM_HOST)
        SIM_TRY(sim_check_access(dst_gpu, from, src, size));
    SIM_TRY(sim_copy_on(&signal->queue, dst, src, size));
    signal->is_copying = true;
    return SIM_OK;
}

hsa_status_t hsa_amd_memory_async_copy(void *dst, hsa_agent_t dst_agent, const void *src,
                                       hsa_agent_t src_agent, size_t size, uint32_t num_dep_signals,
                                       const hsa_signal_t *dep_signals,
                                       hsa_signal_t completion_signal)
{
    CALL("src=%d dst=%d size=%zu", gpu_of(src_agent), gpu_of(dst_agent), size);
    if (num_dep_signals > 0 || dep_signals != NULL)
        return answer(SIM_REFUSE("the double knows no dependencies"));
    return answer(start_copy(dst, gpu_of(dst_agent), src, gpu_of(src_agent), size,
                             signal_of(completion_signal)));
}

hsa_status_t
hsa_amd_memory_async_copy_on_engine(void *dst, hsa_agent_t dst_agent, const void *src,
                                    hsa_agent_t src_agent, size_t size, uint32_t num_dep_signals,
                                    const hsa_signal_t *dep_signals, hsa_signal_t completion_signal,
                                    hsa_amd_sdma_engine_id_t engine_id, bool force_copy_on_sdma)
{
    int from = gpu_of(src_agent), to = gpu_of(dst_agent), gpu = from != SIM_HOST ? from : to;
    int engine = __builtin_ffs((int)engine_id) - 1;

    CALL("src=%d dst=%d size=%zu engine=%d", from, to, size, engine);
    if (num_dep_signals > 0 || dep_signals != NULL || !force_copy_on_sdma ||
        sim_check_gpu(gpu) != SIM_OK || __builtin_popcount(engine_id) != 1 ||
        engine >= sim.gpus[gpu].engines)
        return answer(SIM_REFUSE("engine mask %#x would not be used", (unsigned)engine_id));
    /* As the real runtime does, where a GPU has engines of its own for XGMI. */
    if (from != SIM_HOST && to != SIM_HOST && from != to && engine < NUM_PLAIN_ENGINES &&
        sim.gpus[gpu].engines > NUM_PLAIN_ENGINES)
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    return answer(start_copy(dst, to, src, from, size, signal_of(completion_signal)));
}
