/* This rank's hardware: its description, and the handles that executors work through. */
#ifndef TB_PLATFORM_MACHINE_H
#define TB_PLATFORM_MACHINE_H

#include "tb_context_options.h"
#include "tb_topology.h"

struct tb_machine {
    const ContextHooks *hooks;
    RankTopology topology;
    struct tb_numa *numa;   /* hwloc's view, for binding threads and memory */
    struct tb_gpus *gpus;   /* NULL without a GPU runtime */
    struct tb_verbs *verbs; /* NULL without the verbs module */
};

/**
 * Finds the devices and how close they are to each other. A module that does not load is no error:
 * the topology keeps the reason.
 *
 * @param machine starts zeroed, and needs tb_machine_close() even after a failure
 */
tb_status tb_machine_open(const DeviceOptions *options, const ContextHooks *hooks,
                          struct tb_machine *machine, struct tb_error *err);

void tb_machine_close(struct tb_machine *machine);

#endif
