#include "presets/common/last_test.h"

double tb_aggregate_cell(const struct tb_session *session)
{
    const TestResults *results = &session->results;

    return results->numFailedTransfers > 0 ? TB_CELL_EMPTY : results->avgTotalBandwidthGbPerSec;
}

void tb_print_aggregate(const struct tb_session *session)
{
    tb_print("Aggregate bandwidth (CPU Timed): %8s GB/s\n",
             tb_cell_text(tb_aggregate_cell(session), 3).text);
}

struct tb_error tb_warning_generalise(const ErrResult *warning)
{
    struct tb_error general = {.status = warning->status};
    int number_end = 0;

    sscanf(warning->errMsg, "Transfer %*[0-9]%n", &number_end);
    tb_error_format(&general, "%s%s", number_end > 0 ? "A Transfer" : "",
                    warning->errMsg + number_end);
    return general;
}
