/* A verdict and its findings on one screen, however many there are. */
#ifndef TB_CLIENT_OUTPUT_VERDICT_SCREEN_H
#define TB_CLIENT_OUTPUT_VERDICT_SCREEN_H

#include <jansson.h>

/** From the keys `verdict`, `incomplete`, `summary` and `findings`, any of which may be missing. */
void tb_print_verdict(const json_t *report);

#endif
