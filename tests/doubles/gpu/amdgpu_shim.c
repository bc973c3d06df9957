/*
 * Preloaded, it plays amdgpu where the NIC named in TB_AMDGPU_DOUBLE cannot do peer-to-peer DMA.
 * Registration succeeds, and only the fdinfo of a render node, here descriptor 0, shows the move.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

/* HSA cuts small buffers from one block, so only the first that is registered moves anything. */
#define BLOCK_KIB 2048

/* Evicted for another reason, which must raise no alarm. */
#define EARLIER_KIB 65536

static size_t moved_kib;

EXPORTED struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                          uint64_t iova, int fd, int access)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
    __typeof__(ibv_reg_dmabuf_mr) *real = dlsym(library, __func__);
    const char *cut_off = getenv("TB_AMDGPU_DOUBLE");

    dlclose(library);
    if (fd >= 0 && cut_off != NULL && strcmp(pd->context->device->name, cut_off) == 0)
        moved_kib = (length / 1024 + BLOCK_KIB - 1) / BLOCK_KIB * BLOCK_KIB;
    return real(pd, offset, length, iova, fd, access);
}

EXPORTED FILE *fopen(const char *filename, const char *modes)
{
    __typeof__(fopen) *real = dlsym(RTLD_NEXT, __func__);
    FILE *info;

    if (strcmp(filename, "/proc/self/fdinfo/0") != 0)
        return real(filename, modes);
    info = fmemopen(NULL, 1024, "w+");
    if (info == NULL)
        return NULL;
    fprintf(info,
            "pos:\t0\nflags:\t02100002\ndrm-driver:\tamdgpu\npasid:\t32770\n"
            "drm-memory-vram:\t4096 KiB\ndrm-memory-gtt: \t%zu KiB\n"
            "amd-evicted-vram:\t%zu KiB\namd-evicted-visible-vram:\t0 KiB\n",
            EARLIER_KIB + moved_kib + 8192, EARLIER_KIB + moved_kib);
    rewind(info);
    return info;
}
