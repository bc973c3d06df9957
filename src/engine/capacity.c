/* Says how much memory a test needs when a device cannot hold it. */
#include "engine/test.h"

#include <inttypes.h>

/* One for each NUMA node, then one for each GPU. */
#define NUM_STORES (TB_MAX_CPUS + TB_MAX_GPUS)
#define NO_STORE   (-1)

static int store_of(const RankTopology *host, MemDevice mem)
{
    if (mem.memType == MEM_MANAGED)
        return NO_STORE; /* may exceed the GPU by design */
    if (tb_mem_is_gpu(mem.memType))
        return TB_MAX_CPUS + mem.memIndex;
    if (mem.memType == MEM_CPU_CLOSEST)
        return tb_topology_home_node(host, host->gpus[mem.memIndex].numaNode);
    return mem.memIndex;
}

static int store_of_buffer(const struct tb_test *test, const struct tb_task *task, int at)
{
    return store_of(&test->context->machine.topology, tb_task_memory(task, at));
}

static tb_status check_store(const RankTopology *host, int store, uint64_t needed_bytes,
                             struct tb_error *err)
{
    bool is_gpu = store >= TB_MAX_CPUS;
    int index = is_gpu ? store - TB_MAX_CPUS : store;
    uint64_t present_bytes = is_gpu ? host->gpus[index].memoryBytes : host->cpus[index].memoryBytes;

    if (present_bytes == 0 || needed_bytes <= present_bytes)
        return TB_OK;
    return tb_error_set(err, TB_ERR_RESOURCE,
                        "the test needs %" PRIu64 " bytes of memory on %s %d, which has %" PRIu64,
                        needed_bytes, is_gpu ? "GPU" : "NUMA node", index, present_bytes);
}

void tb_test_check_capacity(struct tb_test *test)
{
    struct tb_task *end = test->tasks + test->num_tasks;
    uint64_t needed_bytes[NUM_STORES] = {0};

    for (const struct tb_task *task = test->tasks; task < end; task++) {
        for (int at = 0; at < tb_task_num_buffers(task); at++) {
            int store = store_of_buffer(test, task, at);

            if (store >= 0 && needed_bytes[store] < UINT64_MAX / 2)
                needed_bytes[store] += task->transfer->numBytes + test->config->data.byteOffset;
        }
    }
    for (struct tb_task *task = test->tasks; task < end; task++) {
        for (int at = 0; at < tb_task_num_buffers(task) && tb_task_is_live(task); at++) {
            int store = store_of_buffer(test, task, at);

            if (store >= 0)
                check_store(&test->context->machine.topology, store, needed_bytes[store],
                            &task->error);
        }
    }
}
