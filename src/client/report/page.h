/* OUTPUT_HTML: one file that works offline. Its sources are in page/. */
#ifndef TB_CLIENT_REPORT_PAGE_H
#define TB_CLIENT_REPORT_PAGE_H

#include "output/atomic_file.h"
#include "report/run.h"

/** Writes and commits @p file. @param baseline NULL, or a run to compare with */
tb_status tb_page_write(struct tb_atomic_file *file, const struct tb_run *run,
                        const struct tb_run *baseline, struct tb_error *err);

/** What the page's scripts draw the heat map from; page/model.js describes it. */
json_t *tb_page_map_data(const struct tb_run *run);

#endif
