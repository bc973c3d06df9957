/* Two transfers on one cable slow each other, so where routes are known a round avoids that. */
#ifndef TB_CABLE_CLAIMS_H
#define TB_CABLE_CLAIMS_H

#include "tb_cluster.h"

/** Takes the cables from one NIC to another, unless any is taken. @param is_taken by cable */
static inline bool tb_cables_claim(const struct tb_cluster *cluster, int src, int dst,
                                   bool *is_taken)
{
    int cables[TB_MAX_ROUTE_CABLES], count = tb_cluster_trace(cluster, src, dst, cables);

    for (int i = 0; i < count; i++) {
        if (is_taken[cables[i]])
            return false;
    }
    for (int i = 0; i < count; i++)
        is_taken[cables[i]] = true;
    return true;
}

/** Replaces @p batch with those of @p waiting that can run together, and leaves the others. */
static inline tb_status tb_probes_take_batch(const struct tb_cluster *cluster,
                                             struct tb_probes *waiting, struct tb_probes *batch,
                                             struct tb_error *err)
{
    bool *is_taken = (bool *)tb_array_new((size_t)cluster->num_cables, sizeof *is_taken);
    tb_status status = is_taken == NULL ? tb_error_no_memory(err) : TB_OK;
    int num_left = 0;

    batch->count = 0;
    for (int i = 0; status == TB_OK && i < waiting->count; i++) {
        struct tb_probe probe = waiting->items[i];

        if (tb_cables_claim(cluster, probe.src, probe.dst, is_taken))
            status = tb_probes_add(batch, probe, err);
        else
            waiting->items[num_left++] = probe;
    }
    waiting->count = num_left;
    free(is_taken);
    return status;
}

#endif
