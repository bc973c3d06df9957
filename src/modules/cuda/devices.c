/* Finding NVIDIA GPUs. */
#include "cuda_module.h"

#include <ctype.h>
#include <pthread.h>

#define GLOBAL_TIMER_KHZ 1000000

/* A context costs a fraction of a second and of the GPU's memory, so each is made on first use. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(CUcontext) contexts[TB_MAX_GPUS];
static CUdevice devices[TB_MAX_GPUS];
static int num_users;

tb_status cuda_open(int *num_gpus, struct tb_error *err)
{
    CUresult result = cuInit(0);

    *num_gpus = 0;
    if (result != CUDA_ERROR_NO_DEVICE) {
        TB_TRY(cuda_check("cuInit", result, err));
        TB_TRY(CUDA(cuDeviceGetCount, num_gpus));
    }
    if (*num_gpus == 0)
        return tb_error_set(err, TB_ERR_UNSUPPORTED, "the CUDA driver finds no GPU");
    pthread_mutex_lock(&lock);
    num_users++;
    pthread_mutex_unlock(&lock);
    return TB_OK;
}

void cuda_close(void)
{
    pthread_mutex_lock(&lock);
    num_users--;
    for (int gpu = 0; num_users == 0 && gpu < TB_MAX_GPUS; gpu++) {
        if (contexts[gpu] != NULL)
            cuDevicePrimaryCtxRelease(devices[gpu]);
        contexts[gpu] = NULL;
    }
    pthread_mutex_unlock(&lock);
}

static tb_status make_context(int gpu, struct tb_error *err)
{
    tb_status status = TB_OK;
    CUcontext context;

    if (contexts[gpu] != NULL)
        return TB_OK;
    pthread_mutex_lock(&lock);
    if (contexts[gpu] == NULL) {
        status = CUDA(cuDevicePrimaryCtxRetain, &context, devices[gpu]);
        if (status == TB_OK)
            contexts[gpu] = context;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

tb_status cuda_select(int gpu, struct tb_error *err)
{
    TB_TRY(make_context(gpu, err));
    return CUDA(cuCtxSetCurrent, contexts[gpu]);
}

tb_status cuda_enable_peer(int peer, struct tb_error *err)
{
    CUresult result;

    TB_TRY(make_context(peer, err));
    result = cuCtxEnablePeerAccess(contexts[peer], 0);
    if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
        return TB_OK;
    return cuda_check("cuCtxEnablePeerAccess", result, err);
}

#define ASK(value, attribute)                                                                      \
    CUDA(cuDeviceGetAttribute, value, CU_DEVICE_ATTRIBUTE_##attribute, device)

static tb_status describe_abilities(CUdevice device, GpuInfo *info, struct tb_error *err)
{
    int major, minor, managed, pageable;

    TB_TRY(ASK(&major, COMPUTE_CAPABILITY_MAJOR));
    TB_TRY(ASK(&minor, COMPUTE_CAPABILITY_MINOR));
    TB_TRY(ASK(&managed, MANAGED_MEMORY));
    TB_TRY(ASK(&pageable, PAGEABLE_MEMORY_ACCESS));
    TB_TRY(ASK(&info->numCus, MULTIPROCESSOR_COUNT));
    TB_TRY(ASK(&info->warpSize, WARP_SIZE));
    TB_TRY(ASK(&info->maxSharedBytes, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
    snprintf(info->arch, sizeof info->arch, "sm_%d%d", major, minor);
    info->wallClockKhz = GLOBAL_TIMER_KHZ;
    info->pageableAccess = pageable != 0;
    info->memTypes = 1U << MEM_CPU | 1U << MEM_CPU_CLOSEST | 1U << MEM_CPU_UNPINNED | 1U << MEM_GPU;
    if (managed)
        info->memTypes |= 1U << MEM_MANAGED;
    info->exeTypes = 1U << EXE_GPU_GFX | 1U << EXE_GPU_DMA;
    if (cuda_find_copy_batch() != NULL)
        info->exeTypes |= 1U << EXE_GPU_BDMA;
    if (major >= 9)
        info->exeTypes |= 1U << EXE_GPU_TDM;
    return TB_OK;
}

static tb_status describe_link(CUdevice device, int peer, GpuLink *link, struct tb_error *err)
{
    CUdevice other;
    int can_access;

    TB_TRY(CUDA(cuDeviceGet, &other, peer));
    TB_TRY(CUDA(cuDeviceCanAccessPeer, &can_access, device, other));
    link->peerAccess = can_access != 0;
    return TB_OK;
}

tb_status cuda_describe(int gpu, int num_gpus, GpuInfo *info, struct tb_error *err)
{
    size_t memory_bytes;
    CUdevice device;

    TB_TRY(CUDA(cuDeviceGet, &device, gpu));
    devices[gpu] = device;
    TB_TRY(CUDA(cuDeviceGetName, info->name, sizeof info->name - 1, device));
    TB_TRY(CUDA(cuDeviceGetPCIBusId, info->pciBusId, sizeof info->pciBusId - 1, device));
    TB_TRY(CUDA(cuDeviceTotalMem, &memory_bytes, device));
    info->memoryBytes = memory_bytes;
    for (char *c = info->pciBusId; *c != '\0'; c++)
        *c = (char)tolower((unsigned char)*c);
    for (int peer = 0; peer < num_gpus; peer++) {
        if (peer != gpu)
            TB_TRY(describe_link(device, peer, &info->links[peer], err));
    }
    return describe_abilities(device, info, err);
}
