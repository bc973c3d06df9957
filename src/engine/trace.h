/* What `verbose` says of the machine and of NIC Transfers. */
#ifndef TB_ENGINE_TRACE_H
#define TB_ENGINE_TRACE_H

#include "engine/test.h"

void tb_trace_devices(const struct tb_context *context);

/** @pre the test has run, so its tasks know what they used */
void tb_trace_links(const struct tb_test *test);

#endif
