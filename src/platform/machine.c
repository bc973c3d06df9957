#include "platform/machine.h"

#include "platform/gpu/gpus.h"
#include "platform/topology/discovery.h"
#include "platform/verbs/verbs.h"

tb_status tb_machine_open(const DeviceOptions *options, const ContextHooks *hooks,
                          struct tb_machine *machine, struct tb_error *err)
{
    RankTopology *host = &machine->topology;

    machine->hooks = hooks;
    host->podIndex = options->forceSinglePod ? 0 : -1;
    TB_TRY(tb_numa_open(options, host, &machine->numa, err));
    TB_TRY(tb_gpus_open(options, host, &machine->gpus, err));
    TB_TRY(tb_verbs_open(options, host, &machine->verbs, err));
    return tb_pci_locate_devices(machine->numa, options, host, err);
}

void tb_machine_close(struct tb_machine *machine)
{
    tb_verbs_close(machine->verbs);
    tb_gpus_close(machine->gpus);
    tb_numa_close(machine->numa);
    free(machine->topology.cpus);
    free(machine->topology.gpus);
    free(machine->topology.nics);
    *machine = (struct tb_machine){0};
}
