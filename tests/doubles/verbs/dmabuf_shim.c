/*
 * Preloaded over the real libibverbs, gives Soft-RoCE an ibv_reg_dmabuf_mr for the memfds that the
 * GPU doubles export, so that offsets and iovas meet real queue pairs.
 */
#include "dmabuf.h"
#include "double.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/queue.h>

struct region {
    struct ibv_mr *mr;
    struct dmabuf_mapping mapping;
    LIST_ENTRY(region) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, region) regions;

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access)
{
    struct region *region = calloc(1, sizeof *region);

    if (region == NULL)
        return NULL;
    int cause = dmabuf_map(pd, offset, length, iova, fd, access, &region->mapping);
    if (cause == 0) {
        region->mr =
            ibv_reg_mr_iova2(pd, region->mapping.base + offset, length, iova, (unsigned)access);
        cause = errno;
    }
    if (region->mr == NULL) {
        dmabuf_unmap(&region->mapping);
        free(region);
        errno = cause;
        return NULL;
    }
    /* As in the real call. */
    region->mr->addr = (void *)(uintptr_t)offset;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&regions, region, link);
    pthread_mutex_unlock(&lock);
    double_count("ibv_mr", 1);
    return region->mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    int (*real_dereg_mr)(struct ibv_mr *) = dlvsym(RTLD_NEXT, __func__, "IBVERBS_1.1");

    pthread_mutex_lock(&lock);
    struct region *region = LIST_FIRST(&regions);
    while (region != NULL && region->mr != mr)
        region = LIST_NEXT(region, link);
    int cause = real_dereg_mr(mr);
    if (region != NULL && cause == 0) {
        LIST_REMOVE(region, link);
        dmabuf_unmap(&region->mapping);
        free(region);
        double_count("ibv_mr", -1);
    }
    pthread_mutex_unlock(&lock);
    return cause;
}
