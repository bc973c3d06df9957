/*
 * A run as its reports see it: the keys of its JSON file, whether just measured or read back. Any
 * key may be missing or of the wrong type.
 */
#ifndef TB_CLIENT_REPORT_RUN_H
#define TB_CLIENT_REPORT_RUN_H

#include "output/json.h"

#define TB_RUN_MAX_TRANSFERS 10000

/* In place of GB/s, and below any that was measured. */
#define TB_RATE_FAILED   0.0
#define TB_RATE_UNTESTED (-1.0)

/** One measurement, from `samples` or `pairs`. */
struct tb_run_pair {
    int src, dst; /* positions in `nics` */
    double gb_per_sec;
    const char *state, *purpose, *cause;
};

struct tb_run_nic {
    const json_t *keys;
    const char *host, *name;
    json_int_t rank;
    double best_gb_per_sec[2]; /* sending and receiving; within a rank only if it never left it */
};

/** Starts zeroed. */
struct tb_run {
    json_t *keys;      /* all but `tests` */
    json_t *transfers; /* the first of `tests`; one too many says that some were left out */
    struct tb_run_nic *nics;
    struct tb_run_pair *pairs;
    int num_nics, num_pairs;
};

static inline bool tb_run_has_room(const json_t *transfers)
{
    return json_array_size(transfers) <= TB_RUN_MAX_TRANSFERS;
}

/** Adds what reports need of @p transfer, with its test's number as `test`. */
void tb_run_keep_transfer(json_t *transfers, json_int_t test_number, const json_t *transfer);

/** Fills in the NICs and pairs from `keys`. Fails on a pair whose NICs are not listed. */
tb_status tb_run_index(struct tb_run *run, struct tb_error *err);

/** NULL if there is none. @param path such as "command.name" */
json_t *tb_run_get(const struct tb_run *run, const char *path);

/** "" if there is none. */
const char *tb_run_text(const struct tb_run *run, const char *path);

static inline bool tb_run_has_verdict(const struct tb_run *run)
{
    return json_is_string(tb_run_get(run, "verdict"));
}

bool tb_run_is_incomplete(const struct tb_run *run);

/** A retest on host memory says nothing of the memory that was asked for. */
static inline bool tb_run_pair_counts(const struct tb_run_pair *pair)
{
    return strcmp(pair->purpose, "hostMemory") != 0;
}

void tb_run_release(struct tb_run *run);

#endif
