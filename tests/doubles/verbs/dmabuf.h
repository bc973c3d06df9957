/* The rules of ibv_reg_dmabuf_mr, with a memfd for the dma-buf. */
#ifndef TB_TESTS_VERBS_DMABUF_H
#define TB_TESTS_VERBS_DMABUF_H

#include <infiniband/verbs.h>

/** Keeps the buffer alive after its descriptor is closed, as a real region does. */
struct dmabuf_mapping {
    char *base;
    size_t num_bytes;
};

/** Logs and checks the call, and maps the whole buffer. Returns an errno value. */
int dmabuf_map(const struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd,
               int access, struct dmabuf_mapping *mapping);
void dmabuf_unmap(const struct dmabuf_mapping *mapping);

#endif
