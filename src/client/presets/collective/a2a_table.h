#ifndef TB_CLIENT_PRESETS_COLLECTIVE_A2A_TABLE_H
#define TB_CLIENT_PRESETS_COLLECTIVE_A2A_TABLE_H

#include "output/matrix.h"

/** The all-to-all of every rank, shown as one host's. */
struct tb_a2a_table {
    struct tb_matrix figures; /* the ranks' matrices one below another; any last column is NICs */
    int num_gpus;
    int num_extremes; /* the best and the worst ranks to show in each cell, beside the mean */
    double cpu_timed; /* for one rank */
};

static inline struct tb_matrix tb_a2a_table_of_rank(const struct tb_a2a_table *a2a, int rank)
{
    return (struct tb_matrix){a2a->num_gpus, a2a->figures.num_columns,
                              tb_matrix_cell(&a2a->figures, rank * a2a->num_gpus, 0)};
}

tb_status tb_a2a_table_print(const struct tb_a2a_table *a2a, enum tb_table_style style,
                             struct tb_error *err);

#endif
