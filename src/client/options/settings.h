/* The variables that hold for every command. */
#ifndef TB_CLIENT_OPTIONS_SETTINGS_H
#define TB_CLIENT_OPTIONS_SETTINGS_H

#include "options/option.h"
#include "tb_context.h"

/** What only the front end uses. */
struct tb_client_options {
    int hide_env;
    int csv;
    int show_borders;
    int show_iterations;
    struct tb_int_list percentiles; /* rising, without repeats */
    int use_single_stream;
    int sampling_factor;
    int sweep_min_pow2;
    int sweep_max_pow2;
    int min_var_subexecs;
    int max_var_subexecs;
    int dscp;
    int sdma_enabled;
    struct tb_int_list closest_nics;
    const char *json_path;
    const char *dump_path;
    int dump_lines;
    int single_log;
    int pause;
    int comm; /* TB_COMM: 0 auto, 1 socket, 2 openmpi, 3 mpich */
};

struct tb_settings {
    ConfigOptions config;
    ContextOptions context;
    struct tb_client_options client;
};

#endif
