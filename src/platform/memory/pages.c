#include "platform/memory/pages.h"

#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

size_t tb_pages_round_up(size_t num_bytes)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);

    return (num_bytes + page_bytes - 1) / page_bytes * page_bytes;
}

tb_status tb_pages_map(size_t num_bytes, void **memory, struct tb_error *err)
{
    size_t kept_bytes = tb_pages_round_up(num_bytes);
    size_t slack = kept_bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : 0;
    char *start =
        mmap(NULL, kept_bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED)
        return tb_error_set(err, TB_ERR_RESOURCE, "cannot map %zu bytes of host memory: %s",
                            num_bytes, strerror(errno));
    if (slack > 0) {
        size_t lead = -(uintptr_t)start % HUGE_PAGE_BYTES;

        if (lead > 0)
            munmap(start, lead);
        start += lead;
        munmap(start + kept_bytes, slack - lead);
        /* Only advice: small pages work too, with more misses in the CPU's and the NIC's TLBs. */
        madvise(start, kept_bytes, MADV_HUGEPAGE);
    }
    *memory = start;
    return TB_OK;
}
