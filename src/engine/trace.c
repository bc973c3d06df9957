#include "engine/trace.h"

#include "platform/log.h"

void tb_trace_devices(const struct tb_context *context)
{
    const RankTopology *host = &context->machine.topology;

    for (int i = 0; i < host->numCpus; i++)
        tb_log(&context->hooks, LOG_LEVEL_TRACE, "Found CPU %d: %d cores", i,
               host->cpus[i].numCores);
    for (int i = 0; i < host->numGpus; i++) {
        const GpuInfo *gpu = &host->gpus[i];

        tb_log(&context->hooks, LOG_LEVEL_TRACE,
               "Found GPU %d: %s at %s, NUMA node %d, closest NIC %d, clock of %d kHz", i,
               gpu->arch, gpu->pciBusId, gpu->numaNode, tb_topology_nic_near_gpu(host, i, 0),
               gpu->wallClockKhz);
    }
    for (int i = 0; i < host->numNics; i++)
        tb_log(&context->hooks, LOG_LEVEL_TRACE, "Found NIC %d: %s, NUMA node %d", i,
               host->nics[i].name, host->nics[i].numaNode);
}

void tb_trace_links(const struct tb_test *test)
{
    for (const struct tb_task *task = test->tasks; task < test->tasks + test->num_tasks; task++) {
        const NicLink *link = &task->link;

        if (link->known)
            tb_log(&test->context->hooks, LOG_LEVEL_TRACE,
                   "Transfer %d: registered as %s and %s; %d queue pair(s), each with up to %d "
                   "chunk(s) of %zu bytes in flight",
                   task->index, tb_registration_name(link->src.registration),
                   tb_registration_name(link->dst.registration), link->numQueuePairs,
                   link->requestsInFlight, link->chunkBytes);
    }
}
