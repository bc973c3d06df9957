/* Finding AMD GPUs. */
#include "hip_module.h"

#include <dlfcn.h>

/* Agent attributes that older headers lack. */
enum {
    AGENT_CLOCK_HZ = 0xA016,
    AGENT_NUM_ENGINES = 0xA10A,
    AGENT_NUM_XGMI_ENGINES = 0xA10B,
    AGENT_NUM_XCCS = 0xA111
};

static hsa_status_t note_host_agent(hsa_agent_t agent, __attribute__((unused)) void *unused)
{
    hsa_device_type_t type;
    hsa_status_t result = hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);

    if (result == HSA_STATUS_SUCCESS && type == HSA_DEVICE_TYPE_CPU && hip_runtime.host.handle == 0)
        hip_runtime.host = agent;
    return result;
}

tb_status hip_open(int *num_gpus, struct tb_error *err)
{
    hipError_t result = hipGetDeviceCount(num_gpus);

    if (result == hipErrorNoDevice || (result == hipSuccess && *num_gpus == 0))
        return tb_error_set(err, TB_ERR_UNSUPPORTED, "the HIP runtime finds no GPU");
    TB_TRY(hip_check("hipGetDeviceCount", result, err));
    TB_TRY(HIP(hipRuntimeGetVersion, &hip_runtime.version));
    hip_runtime.export_dmabuf = dlsym(RTLD_DEFAULT, "hsa_amd_portable_export_dmabuf");
    hip_runtime.close_dmabuf = dlsym(RTLD_DEFAULT, "hsa_amd_portable_close_dmabuf");
    hip_runtime.copy_on_engine = dlsym(RTLD_DEFAULT, "hsa_amd_memory_async_copy_on_engine");
    hip_runtime.copy_batch = dlsym(RTLD_DEFAULT, "hipMemcpyBatchAsync");
    TB_TRY(hsa_check("hsa_init", hsa_init(), err));
    if (HSA(hsa_iterate_agents, note_host_agent, NULL) == TB_OK)
        return TB_OK;
    hsa_shut_down();
    return err->status;
}

void hip_close(void)
{
    hsa_shut_down();
}

tb_status hip_select(int gpu, struct tb_error *err)
{
    return HIP(hipSetDevice, gpu);
}

tb_status hip_enable_peer(int peer, struct tb_error *err)
{
    hipError_t result = hipDeviceEnablePeerAccess(peer, 0);

    if (result == hipErrorPeerAccessAlreadyEnabled)
        return TB_OK;
    return hip_check("hipDeviceEnablePeerAccess", result, err);
}

/* By who owns an allocation: HIP may hide or reorder GPUs, and partitions share a PCI address. */
static tb_status find_agent(int gpu, struct tb_error *err)
{
    hsa_amd_pointer_info_t pointer = {.size = sizeof pointer};
    tb_status status;
    void *memory;

    TB_TRY(HIP(hipSetDevice, gpu));
    TB_TRY(HIP(hipMalloc, &memory, 4096));
    status = HSA(hsa_amd_pointer_info, memory, &pointer, NULL, NULL, NULL);
    hip_runtime.gpus[gpu] = pointer.agentOwner;
    hipFree(memory);
    return status;
}

/* Leaves @p value alone where the runtime is too old to know the attribute. */
static tb_status ask_agent(int gpu, int attribute, void *value, struct tb_error *err)
{
    hsa_status_t result =
        hsa_agent_get_info(hip_runtime.gpus[gpu], (hsa_agent_info_t)attribute, value);

    if (result == HSA_STATUS_ERROR_INVALID_ARGUMENT)
        return TB_OK;
    return hsa_check("hsa_agent_get_info", result, err);
}

static tb_status describe_agent(int gpu, GpuInfo *info, struct tb_error *err)
{
    uint32_t num_engines = 0, num_xgmi_engines = 0, num_xccs = 1;
    uint64_t clock_hz = 0;
    char arch[64] = "";

    TB_TRY(find_agent(gpu, err));
    TB_TRY(ask_agent(gpu, HSA_AGENT_INFO_NAME, arch, err));
    TB_TRY(ask_agent(gpu, AGENT_CLOCK_HZ, &clock_hz, err));
    TB_TRY(ask_agent(gpu, AGENT_NUM_ENGINES, &num_engines, err));
    TB_TRY(ask_agent(gpu, AGENT_NUM_XGMI_ENGINES, &num_xgmi_engines, err));
    TB_TRY(ask_agent(gpu, AGENT_NUM_XCCS, &num_xccs, err));
    snprintf(info->arch, sizeof info->arch, "%s", arch);
    info->wallClockKhz = (int)(clock_hz / 1000);
    info->numDmaEngines = (int)(num_engines + num_xgmi_engines);
    info->numXccs = (int)num_xccs;
    return TB_OK;
}

static tb_status describe_link(int gpu, int peer, GpuLink *link, struct tb_error *err)
{
    uint32_t type = 0, hops = 0;
    int can_access;
    hipError_t result;

    TB_TRY(HIP(hipDeviceCanAccessPeer, &can_access, gpu, peer));
    link->peerAccess = can_access != 0;
    result = hipExtGetLinkTypeAndHopCount(gpu, peer, &type, &hops);
    if (result == hipErrorInvalidHandle) /* No link is known. */
        return TB_OK;
    TB_TRY(hip_check("hipExtGetLinkTypeAndHopCount", result, err));
    if (type <= HSA_AMD_LINK_INFO_TYPE_XGMI) {
        link->type = (uint8_t)(GPU_LINK_HT + type);
        link->hops = (uint8_t)hops;
    }
    return TB_OK;
}

/* ROCm offers fine-grained device memory over PCIe only on some systems, and has no query. */
static uint32_t bit_if_allocatable(MemType type)
{
    struct tb_error ignored;
    void *memory;

    if (hip_allocate(type, 4096, &memory, &ignored) != TB_OK)
        return 0;
    hip_deallocate(type, memory);
    return 1U << type;
}

/* Before ROCm 6, only the slow query of all properties tells. */
static tb_status ask_large_bar(int gpu, int *large_bar, struct tb_error *err)
{
    hipDeviceProp_t properties;

    if (hip_runtime.version >= ROCM_VERSION(6, 0))
        return HIP(hipDeviceGetAttribute, large_bar, hipDeviceAttributeIsLargeBar, gpu);
    TB_TRY(HIP(hipGetDeviceProperties, &properties, gpu));
    *large_bar = properties.isLargeBar;
    return TB_OK;
}

static tb_status describe_abilities(int gpu, GpuInfo *info, struct tb_error *err)
{
    int large_bar, managed, pageable;

    TB_TRY(ask_large_bar(gpu, &large_bar, err));
    TB_TRY(HIP(hipDeviceGetAttribute, &managed, hipDeviceAttributeManagedMemory, gpu));
    TB_TRY(HIP(hipDeviceGetAttribute, &pageable, hipDeviceAttributePageableMemoryAccess, gpu));
    info->largeBar = large_bar != 0;
    info->pageableAccess = pageable != 0;
    info->memTypes = 1U << MEM_CPU | 1U << MEM_CPU_CLOSEST | 1U << MEM_CPU_COHERENT |
                     1U << MEM_CPU_NONCOHERENT | 1U << MEM_CPU_UNPINNED | 1U << MEM_GPU |
                     bit_if_allocatable(MEM_GPU_FINE) | bit_if_allocatable(MEM_GPU_UNCACHED);
    if (managed)
        info->memTypes |= 1U << MEM_MANAGED;
    if (hip_runtime.version >= ROCM_VERSION(7, 0))
        info->memTypes |= 1U << MEM_CPU_UNCACHED;
    info->exeTypes = 1U << EXE_GPU_GFX | 1U << EXE_GPU_DMA;
    if (hip_runtime.copy_batch != NULL)
        info->exeTypes |= 1U << EXE_GPU_BDMA;
    return TB_OK;
}

tb_status hip_describe(int gpu, int num_gpus, GpuInfo *info, struct tb_error *err)
{
    size_t memory_bytes;
    char name[256];

    TB_TRY(describe_agent(gpu, info, err));
    TB_TRY(HIP(hipDeviceGetName, name, sizeof name, gpu));
    TB_TRY(HIP(hipDeviceGetPCIBusId, info->pciBusId, sizeof info->pciBusId, gpu));
    TB_TRY(HIP(hipDeviceTotalMem, &memory_bytes, gpu));
    TB_TRY(HIP(hipDeviceGetAttribute, &info->numCus, hipDeviceAttributeMultiprocessorCount, gpu));
    TB_TRY(HIP(hipDeviceGetAttribute, &info->warpSize, hipDeviceAttributeWarpSize, gpu));
    TB_TRY(HIP(hipDeviceGetAttribute, &info->maxSharedBytes,
               hipDeviceAttributeMaxSharedMemoryPerBlock, gpu));
    snprintf(info->name, sizeof info->name, "%s", name);
    info->memoryBytes = memory_bytes;
    for (int peer = 0; peer < num_gpus; peer++) {
        if (peer != gpu)
            TB_TRY(describe_link(gpu, peer, &info->links[peer], err));
    }
    return describe_abilities(gpu, info, err);
}
