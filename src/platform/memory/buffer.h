/* Memory of any kind, and what the engine does to it outside the timed region. */
#ifndef TB_PLATFORM_MEMORY_BUFFER_H
#define TB_PLATFORM_MEMORY_BUFFER_H

#include "platform/machine.h"
#include "tb_options.h"

/** A NIC's hold on a buffer. It lasts as long as the buffer, so later tests need not register. */
struct tb_buffer_hold {
    void *handle;
    void (*release)(void *handle);
};

struct tb_buffer {
    struct tb_machine *machine;
    MemDevice device;
    unsigned char *base; /* page-aligned; for GPU memory an address that the host must not touch */
    size_t offset;       /* where the data starts */
    size_t num_bytes;    /* of data */
    size_t allocated_bytes;
    void *device_base; /* how GPUs address `base`, where they can */
    struct tb_buffer_hold hold;
};

/** Words that repeat every `period`, starting with the buffer's data. */
struct tb_tile {
    const uint32_t *words;
    size_t period;
};

struct tb_mismatch {
    bool found;
    size_t index; /* of the first wrong word */
    uint32_t actual;
};

static inline unsigned char *tb_buffer_data(const struct tb_buffer *buffer)
{
    return buffer->base + buffer->offset;
}

/** @param buffer starts zeroed, and needs tb_buffer_release() even after a failure */
tb_status tb_buffer_allocate(struct tb_machine *machine, MemDevice device, size_t offset,
                             size_t num_bytes, struct tb_buffer *buffer, struct tb_error *err);

/** Releases the hold, then the memory. */
void tb_buffer_release(struct tb_buffer *buffer);

/** Complete on return, for NICs and other devices too. */
tb_status tb_buffer_fill(struct tb_buffer *buffer, struct tb_tile tile, struct tb_error *err);

/** Sets every byte of the data. Complete on return. */
tb_status tb_buffer_reset(struct tb_buffer *buffer, unsigned char byte, struct tb_error *err);

/** Compares bit for bit, after making a NIC's writes visible. A mismatch is not an error. */
tb_status tb_buffer_compare(struct tb_buffer *buffer, struct tb_tile tile, const DataOptions *data,
                            struct tb_mismatch *mismatch, struct tb_error *err);

#endif
