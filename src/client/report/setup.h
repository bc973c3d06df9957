/* What a run was made with: its variables and its NICs. */
#ifndef TB_CLIENT_REPORT_SETUP_H
#define TB_CLIENT_REPORT_SETUP_H

#include "report/section.h"

/** Adds the sections on the settings that matter and on the kinds of NIC. */
void tb_setup_describe(const struct tb_run *run, json_t *sections);

/** Adds the sections on the settings and the NICs that differ. */
void tb_setup_compare(const struct tb_run *run, const struct tb_run *baseline, json_t *sections);

#endif
