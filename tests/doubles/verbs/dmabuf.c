#include "dmabuf.h"

#include "double.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const char function[] = "ibv_reg_dmabuf_mr";

static bool is_valid(uint64_t offset, size_t length, uint64_t iova, int access, uint64_t size)
{
    const int allowed = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                        IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_RELAXED_ORDERING;
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);

    if ((access & ~allowed) != 0)
        double_violation(function, "access flags %#x are not allowed", access & ~allowed);
    else if (offset % page_bytes != iova % page_bytes)
        double_violation(function, "offset %#" PRIx64 " and iova %#" PRIx64 " differ within a page",
                         offset, iova);
    else if (length == 0 || offset > size || length > size - offset)
        double_violation(function, "%zu bytes at %" PRIu64 " are beyond the buffer of %" PRIu64,
                         length, offset, size);
    else
        return true;
    return false;
}

int dmabuf_map(const struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd,
               int access, struct dmabuf_mapping *mapping)
{
    struct stat file;

    /* The usual way to ask whether a device has the call. */
    if (fd == -1)
        return EBADF;
    double_log(function, "device=%s offset=%" PRIu64 " length=%zu iova=%" PRIu64 " access=%d",
               pd->context->device->name, offset, length, iova, access);
    if (double_fails(function))
        return ENOMEM;
    if (fstat(fd, &file) != 0 || fcntl(fd, F_GET_SEALS) < 0) {
        int cause = errno;

        double_violation(function, "descriptor %d is not an open dma-buf", fd);
        return cause;
    }
    if (!is_valid(offset, length, iova, access, (uint64_t)file.st_size))
        return EINVAL;
    char *base = mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return errno;
    *mapping = (struct dmabuf_mapping){base, (size_t)file.st_size};
    return 0;
}

void dmabuf_unmap(const struct dmabuf_mapping *mapping)
{
    if (mapping->base != NULL)
        munmap(mapping->base, mapping->num_bytes);
}
