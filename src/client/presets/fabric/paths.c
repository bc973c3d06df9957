/* `fabric paths`: the subnet administrator's record for each ordered pair of host ports. */
#include "presets/fabric/command.h"

static tb_status read_all_routes(struct fabric_command *command, struct tb_error *err)
{
    for (int node = 0; node < command->fabric.num_nodes; node++) {
        tb_status status = TB_OK;

        if (command->fabric.nodes[node].type == TB_NODE_SWITCH)
            status = tb_subnet_read_routes(command->subnet, &command->fabric, node, err);
        if (status == TB_ERR_UNREACHABLE)
            tb_print("# No hops through a switch: %s\n", err->message);
        else
            TB_TRY(status);
    }
    return TB_OK;
}

static tb_status find_path(struct fabric_command *command, int src, int dst,
                           struct tb_path_record *record, struct tb_error *err)
{
    const struct tb_fabric_port *ports = command->fabric.ports;
    struct tb_path_query query =
        tb_subnet_query_of(command->subnet, ports[src].guid, ports[dst].guid);

    return tb_subnet_find_path(command->subnet, &query, record, err);
}

static void show_path(const struct tb_fabric *fabric, int src, int dst,
                      const struct tb_path_record *record, json_t *pairs)
{
    int exits[TB_MAX_ROUTE_SWITCHES], num_switches = tb_fabric_trace(fabric, src, dst, exits);
    int hops = num_switches < 0 ? -1 : num_switches + 1;
    double rate = tb_path_rate_gbit_per_sec(record->rate_code);
    json_t *pair;

    tb_print("%s\t%s\t", tb_fabric_node_of(fabric, src)->description,
             tb_fabric_node_of(fabric, dst)->description);
    if (record->exists)
        tb_print("%d\t%d\t%g\t", record->service_level, record->mtu_bytes, rate);
    else
        tb_print("-\t-\t-\t");
    if (hops < 0)
        tb_print("-\n");
    else
        tb_print("%d\n", hops);
    if (pairs == NULL)
        return;
    pair = fabric_pair_json(fabric, src, dst);
    // clang-format off
    json_object_update_new(pair, json_pack("{so so so so}",
        "serviceLevel", tb_json_index(record->exists ? record->service_level : -1),
        "mtuBytes", tb_json_index(record->exists ? record->mtu_bytes : -1),
        "rateGbitPerSec", tb_json_figure(rate > 0, rate),
        "hops", tb_json_index(hops)));
    // clang-format on
    json_array_append_new(pairs, pair);
}

tb_status fabric_run_paths(struct fabric_command *command, struct tb_error *err)
{
    const struct tb_fabric *fabric = &command->fabric;
    struct tb_path_record record;
    json_t *pairs;

    TB_TRY(fabric_load(command, err));
    TB_TRY(fabric_start_pairs(command, &pairs, err));
    /* Reading the tables takes long, and is in vain without an administrator. */
    if (fabric->num_hosts > 0)
        TB_TRY(find_path(command, fabric->hosts[0], fabric->hosts[0], &record, err));
    TB_TRY(read_all_routes(command, err));
    tb_print("# source\tdestination\tsl\tmtu_bytes\trate_gbit_per_sec\thops\n");
    for (int src = 0; src < fabric->num_hosts; src++) {
        for (int dst = 0; dst < fabric->num_hosts; dst++) {
            if (src == dst)
                continue;
            TB_TRY(find_path(command, fabric->hosts[src], fabric->hosts[dst], &record, err));
            show_path(fabric, fabric->hosts[src], fabric->hosts[dst], &record, pairs);
        }
        TB_TRY(fabric_end_rows(err));
    }
    return TB_OK;
}
