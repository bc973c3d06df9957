#include "commands/line.h"

/** Rounded up to whole floats, so a power of two never gets more than SAMPLING_FACTOR sizes. */
static size_t step_above(const struct tb_session *session, size_t base)
{
    size_t factor = (size_t)session->client->sampling_factor;

    return (base / sizeof(float) + factor - 1) / factor * sizeof(float);
}

size_t tb_line_next_size(const struct tb_session *session, size_t previous)
{
    size_t base = (size_t)1 << session->client->sweep_min_pow2;

    if (session->num_bytes != 0)
        return session->num_bytes;
    if (previous == 0)
        return base;
    while (2 * base <= previous)
        base *= 2;
    return TB_MIN(previous + step_above(session, base), 2 * base);
}

long long tb_line_count_tests(const struct tb_session *session, const TransferList *line)
{
    bool needs_size = false;
    long long count = 0;

    for (int i = 0; i < line->count; i++)
        needs_size |= line->items[i].numBytes == 0;
    if (!needs_size || session->num_bytes != 0)
        return 1;
    for (int pow2 = session->client->sweep_min_pow2; pow2 <= session->client->sweep_max_pow2;
         pow2++) {
        size_t base = (size_t)1 << pow2, step = step_above(session, base);

        count += base == TB_MAX_TRANSFER_BYTES ? 1 : (long long)((base + step - 1) / step);
    }
    return count;
}

static int compare_executors(const void *a, const void *b)
{
    return tb_exe_compare(*(const ExeDevice *)a, *(const ExeDevice *)b);
}

/** As many SubExecutors for each Transfer as let the busiest executor's Transfers run at once. */
static tb_status count_fitting_subexecs(const struct tb_session *session, const TransferList *test,
                                        int *count, struct tb_error *err)
{
    ExeDevice *executors = tb_array_new((size_t)test->count, sizeof *executors);
    int most = 1;

    if (executors == NULL)
        return tb_error_no_memory(err);
    for (int i = 0; i < test->count; i++)
        executors[i] = test->items[i].exeDevice;
    qsort(executors, (size_t)test->count, sizeof *executors, compare_executors);
    for (int i = 1; i < test->count; i++)
        most += tb_exe_compare(executors[i], executors[i - most]) == 0;
    free(executors);
    *count = tb_detect_num_cus(session->topology) / most;
    return TB_OK;
}

static void set_subexecs(TransferList *test, int count)
{
    for (int i = 0; i < test->count; i++)
        test->items[i].numSubExecs = count;
}

static void swap_results(TestResults *a, TestResults *b)
{
    TestResults kept = *a;

    *a = *b;
    *b = kept;
}

/** Leaves the session with the best run's results, or with those of the run that failed. */
static tb_status try_each_count(struct tb_session *session, TransferList *test, int last,
                                struct tb_error *err)
{
    int first = session->client->min_var_subexecs, best_count = first;
    TestResults best = {0};
    tb_status status = TB_OK;

    for (int count = first; count <= TB_MAX(first, last) && status == TB_OK; count++) {
        set_subexecs(test, count);
        status = tb_session_run(session, test, TB_RUN_QUIET | TB_RUN_UNRECORDED, err);
        if (status == TB_OK && (count == first || session->results.avgTotalBandwidthGbPerSec >
                                                      best.avgTotalBandwidthGbPerSec)) {
            swap_results(&session->results, &best);
            best_count = count;
        }
    }
    if (status == TB_OK) {
        swap_results(&session->results, &best);
        set_subexecs(test, best_count);
    }
    tb_results_release(&best);
    return status;
}

static tb_status run_with_best_count(struct tb_session *session, TransferList *test,
                                     struct tb_error *err)
{
    int last = session->client->max_var_subexecs;
    tb_status status;

    if (last == 0)
        TB_TRY(count_fitting_subexecs(session, test, &last, err));
    status = try_each_count(session, test, last, err);
    return tb_status_ends_job(status) ? status
                                      : tb_session_report(session, test, status, TB_RUN_PRINT, err);
}

tb_status tb_line_run(struct tb_session *session, const TransferList *line, size_t num_bytes,
                      struct tb_error *err)
{
    TransferList test = {tb_array_new((size_t)line->count, sizeof *test.items), line->count};
    tb_status status;

    if (test.items == NULL)
        return tb_error_no_memory(err);
    for (int i = 0; i < test.count; i++) {
        test.items[i] = line->items[i];
        if (test.items[i].numBytes == 0)
            test.items[i].numBytes = num_bytes;
    }
    status = test.items[0].numSubExecs == 0 ? run_with_best_count(session, &test, err)
                                            : tb_session_run(session, &test, TB_RUN_PRINT, err);
    tb_transfer_list_release(&test);
    return status;
}
