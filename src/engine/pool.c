#include "engine/pool.h"

static bool has_same_extent(const struct tb_pool_request *a, const struct tb_pool_request *b)
{
    return a->offset == b->offset && a->num_bytes == b->num_bytes;
}

static bool has_same_use(const struct tb_pool_request *a, const struct tb_pool_request *b)
{
    return a->nic == b->nic && a->is_source == b->is_source &&
           tb_mem_is_gpu(a->device.memType) == tb_mem_is_gpu(b->device.memType) &&
           (a->nic != TB_POOL_NO_NIC || a->device.memIndex == b->device.memIndex);
}

static void free_pooled(struct tb_pooled *pooled)
{
    tb_buffer_release(&pooled->buffer);
    free(pooled);
}

struct tb_buffer *tb_pool_take(struct tb_pool *pool, const struct tb_pool_request *request)
{
    for (struct tb_pooled **link = &pool->idle; *link != NULL; link = &(*link)->next) {
        struct tb_pooled *pooled = *link;

        if (has_same_extent(&pooled->request, request) && has_same_use(&pooled->request, request) &&
            tb_mem_equal(pooled->request.device, request->device)) {
            *link = pooled->next;
            return &pooled->buffer;
        }
    }
    return NULL;
}

static void free_displaced(struct tb_pool *pool, const struct tb_pool_request *request)
{
    for (struct tb_pooled **link = &pool->idle; *link != NULL;) {
        struct tb_pooled *pooled = *link;

        if (!has_same_extent(&pooled->request, request) ||
            has_same_use(&pooled->request, request)) {
            *link = pooled->next;
            free_pooled(pooled);
        } else {
            link = &pooled->next;
        }
    }
}

static tb_status allocate(struct tb_pool *pool, const struct tb_pool_request *request,
                          struct tb_buffer **buffer, struct tb_error *err)
{
    struct tb_pooled *pooled = calloc(1, sizeof *pooled);

    if (pooled == NULL)
        return tb_error_no_memory(err);
    pooled->request = *request;
    if (tb_buffer_allocate(pool->machine, request->device, request->offset, request->num_bytes,
                           &pooled->buffer, err) != TB_OK) {
        free_pooled(pooled);
        return err->status;
    }
    *buffer = &pooled->buffer;
    return TB_OK;
}

tb_status tb_pool_make(struct tb_pool *pool, const struct tb_pool_request *request,
                       struct tb_buffer **buffer, struct tb_error *err)
{
    struct tb_error first_try;

    free_displaced(pool, request);
    if (allocate(pool, request, buffer, &first_try) == TB_OK)
        return TB_OK;
    if (first_try.status != TB_ERR_RESOURCE || pool->idle == NULL) {
        *err = first_try;
        return err->status;
    }
    /* What is kept only to save time must not be why a test does not fit. */
    tb_pool_empty(pool);
    return allocate(pool, request, buffer, err);
}

void tb_pool_give_back(struct tb_pool *pool, struct tb_buffer *buffer)
{
    tb_pooled_of(buffer)->next = pool->idle;
    pool->idle = tb_pooled_of(buffer);
}

void tb_pool_empty(struct tb_pool *pool)
{
    while (pool->idle != NULL) {
        struct tb_pooled *pooled = pool->idle;

        pool->idle = pooled->next;
        free_pooled(pooled);
    }
}
