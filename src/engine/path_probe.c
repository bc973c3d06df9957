/* Tells a small MTU inside the fabric, which neither end can see, from a cut cable. */
#include "engine/test.h"

#define SMALLEST_MTU_BYTES 256
#define PROBE_BYTES        4
#define PROBE_TIMEOUT_SEC  2.0

static bool has_stalled(const struct tb_test *test, int index)
{
    const struct tb_standing *standing = &test->standings[index];

    return standing->status == TB_ERR_UNREACHABLE && standing->was_connected &&
           test->transfers->items[index].numBytes > SMALLEST_MTU_BYTES;
}

static tb_status list_stalled(const struct tb_test *test, TransferList *stalled,
                              TransferList *probes, struct tb_error *err)
{
    for (int i = 0; i < test->transfers->count; i++) {
        Transfer probe = test->transfers->items[i];

        if (!has_stalled(test, i))
            continue;
        TB_TRY(tb_transfer_list_add(stalled, &probe, err));
        probe.numBytes = PROBE_BYTES;
        probe.numSubExecs = 1;
        TB_TRY(tb_transfer_list_add(probes, &probe, err));
    }
    return TB_OK;
}

static void learn_from_probes(struct tb_test *test, const struct tb_test *probing)
{
    for (int i = 0, probe = 0; i < test->transfers->count; i++) {
        if (has_stalled(test, i))
            test->standings[i].small_packets_pass = probing->standings[probe++].status == TB_OK;
    }
    for (ErrResult *note = test->notes; note < test->notes + test->num_notes; note++) {
        size_t used = strlen(note->errMsg);

        if (note->transferIdx >= 0 && test->standings[note->transferIdx].small_packets_pass)
            snprintf(note->errMsg + used, sizeof note->errMsg - used,
                     "; %d bytes then passed on fresh queue pairs, so suspect a smaller path MTU "
                     "inside the fabric, or heavy loss",
                     PROBE_BYTES);
    }
}

tb_status tb_test_probe_stalled_paths(struct tb_test *test, struct tb_error *err)
{
    ConfigOptions config = *test->config;
    TransferList stalled = {0}, probes = {0};
    struct tb_test probing = {.context = test->context,
                              .config = &config,
                              .transfers = &probes,
                              .buffers_like = &stalled};
    tb_status status = list_stalled(test, &stalled, &probes, err);

    config.general =
        (GeneralOptions){.numIterations = 1, .numSubIterations = 1, .continueOnFailure = 1};
    config.data.alwaysValidate = -1;
    config.nic.timeoutSec = TB_MIN(config.nic.timeoutSec, PROBE_TIMEOUT_SEC);
    if (status == TB_OK && probes.count > 0)
        status = tb_test_execute(&probing, err);
    if (status == TB_OK && probes.count > 0 && !probing.is_refused)
        learn_from_probes(test, &probing);
    tb_test_release(&probing);
    tb_transfer_list_release(&probes);
    tb_transfer_list_release(&stalled);
    return status;
}
