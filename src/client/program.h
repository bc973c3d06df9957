#ifndef TB_CLIENT_PROGRAM_H
#define TB_CLIENT_PROGRAM_H

#include "preset.h"

/**
 * Takes one command from its variables to its exit status.
 *
 * @param argv the command's own word, then its arguments
 */
int tb_program_run(const struct tb_preset *preset, int argc, char **argv);

#endif
