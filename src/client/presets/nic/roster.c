#include "presets/nic/roster.h"

const struct tb_option tb_sided_memory_options[] = {
    {"USE_CPU_SRC_MEM", TB_OPT_FLAG(struct tb_sided_memory, use_host[TB_SIDE_SRC]), .fallback = "0",
     .help = "Sources are in host memory instead of GPU memory"},
    {"USE_CPU_DST_MEM", TB_OPT_FLAG(struct tb_sided_memory, use_host[TB_SIDE_DST]), .fallback = "0",
     .help = "Destinations are in host memory instead of GPU memory"},
    {"SRC_MEM_TYPE", TB_OPT_INT(struct tb_sided_memory, mem_type[TB_SIDE_SRC]), .fallback = "2",
     .max = TB_MAX_CPU_MEM_NUMBER, .help = "Source memory: " TB_MEM_NUMBERS_HELP},
    {"DST_MEM_TYPE", TB_OPT_INT(struct tb_sided_memory, mem_type[TB_SIDE_DST]), .fallback = "2",
     .max = TB_MAX_CPU_MEM_NUMBER, .help = "Destination memory: " TB_MEM_NUMBERS_HELP},
    {0},
};

const struct tb_option tb_nic_memory_options[] = {
    {"USE_CPU_MEM", TB_OPT_FLAG(struct tb_nic_memory, use_host), .fallback = "0",
     .help = "Use host memory instead of GPU memory"},
    {"MEM_TYPE", TB_OPT_INT(struct tb_nic_memory, mem_type), .fallback = "0",
     .max = TB_MAX_CPU_MEM_NUMBER, .help = "Memory: " TB_MEM_NUMBERS_HELP},
    {0},
};

struct tb_memory_request tb_roster_request(const char *use_host_env, int use_host,
                                           const char *type_env, int type_number)
{
    return (struct tb_memory_request){{use_host_env, use_host, tb_option_is_set(use_host_env)},
                                      {type_env, type_number, tb_option_is_set(type_env)}};
}

tb_status tb_roster_refuse_too_few(const Topology *topology, struct tb_error *err)
{
    for (int rank = 0; rank < topology->numRanks; rank++) {
        const RankTopology *host = &topology->ranks[rank];

        if (host->numNics == 0) {
            tb_error_advise(err, "rank %d (%s) has none%s%s", rank, host->hostname,
                            host->nicProblem[0] != '\0' ? ": " : "", host->nicProblem);
            break;
        }
    }
    return err->status = TB_ERR_UNSUPPORTED;
}

static tb_status count_nics(struct tb_roster *roster, struct tb_error *err)
{
    const Topology *topology = roster->topology;

    for (int rank = 0; rank < topology->numRanks; rank++) {
        roster->first_of_rank[rank] = roster->num_nics;
        roster->num_nics += topology->ranks[rank].numNics;
        roster->most_nics = TB_MAX(roster->most_nics, topology->ranks[rank].numNics);
    }
    if (roster->num_nics > 0)
        return TB_OK;
    tb_error_format(err, "this preset needs an RDMA NIC");
    return tb_roster_refuse_too_few(topology, err);
}

static tb_status enrol_rank(struct tb_roster *roster, int rank, struct tb_error *err)
{
    for (int index = 0; index < roster->topology->ranks[rank].numNics; index++) {
        int nic = tb_roster_number(roster, rank, index);

        roster->ids[nic] = (struct tb_nic_id){rank, index};
        for (int side = 0; side < TB_NUM_SIDES; side++)
            TB_TRY(tb_memory_choose(roster->topology, rank, index, &roster->requests[side],
                                    &roster->memory[side][nic], err));
    }
    return TB_OK;
}

tb_status tb_roster_create(const Topology *topology, struct tb_memory_request src,
                           struct tb_memory_request dst, struct tb_roster *roster,
                           struct tb_error *err)
{
    *roster = (struct tb_roster){.topology = topology, .requests = {src, dst}};
    roster->first_of_rank = tb_array_new(topology->numRanks, sizeof *roster->first_of_rank);
    if (roster->first_of_rank == NULL)
        return tb_error_no_memory(err);
    TB_TRY(count_nics(roster, err));
    roster->ids = tb_array_new(roster->num_nics, sizeof *roster->ids);
    for (int side = 0; side < TB_NUM_SIDES; side++) {
        roster->memory[side] = tb_array_new(roster->num_nics, sizeof *roster->memory[side]);
        if (roster->memory[side] == NULL || roster->ids == NULL)
            return tb_error_no_memory(err);
    }
    for (int rank = 0; rank < topology->numRanks; rank++) {
        if (enrol_rank(roster, rank, err) != TB_OK) {
            tb_error_locate(err, "Rank %d (%s)", rank, topology->ranks[rank].hostname);
            return err->status;
        }
    }
    return TB_OK;
}

tb_status tb_roster_create_sided(const Topology *topology, const struct tb_sided_memory *memory,
                                 struct tb_roster *roster, struct tb_error *err)
{
    return tb_roster_create(topology,
                            tb_roster_request("USE_CPU_SRC_MEM", memory->use_host[TB_SIDE_SRC],
                                              "SRC_MEM_TYPE", memory->mem_type[TB_SIDE_SRC]),
                            tb_roster_request("USE_CPU_DST_MEM", memory->use_host[TB_SIDE_DST],
                                              "DST_MEM_TYPE", memory->mem_type[TB_SIDE_DST]),
                            roster, err);
}

tb_status tb_roster_create_alike(const Topology *topology, const struct tb_nic_memory *memory,
                                 struct tb_roster *roster, struct tb_error *err)
{
    struct tb_memory_request request =
        tb_roster_request("USE_CPU_MEM", memory->use_host, "MEM_TYPE", memory->mem_type);

    return tb_roster_create(topology, request, request, roster, err);
}

void tb_roster_release(struct tb_roster *roster)
{
    free(roster->ids);
    free(roster->first_of_rank);
    for (int side = 0; side < TB_NUM_SIDES; side++)
        free(roster->memory[side]);
    *roster = (struct tb_roster){0};
}

struct tb_spelling tb_roster_label(const struct tb_roster *roster, int nic)
{
    struct tb_spelling label;

    snprintf(label.text, sizeof label.text, "R%02d:%s", roster->ids[nic].rank,
             tb_roster_info(roster, nic)->name);
    return label;
}

const char *tb_roster_describe_memory(const struct tb_roster *roster)
{
    MemType type = tb_roster_memory(roster, TB_SIDE_SRC, 0).memType;

    for (int nic = 0; nic < roster->num_nics; nic++) {
        if (tb_roster_memory(roster, TB_SIDE_SRC, nic).memType != type ||
            tb_roster_memory(roster, TB_SIDE_DST, nic).memType != type)
            return "mixed";
    }
    return tb_mem_description(type);
}

Transfer tb_roster_transfer(const struct tb_roster *roster, int src, int dst, bool is_read,
                            int num_queue_pairs, size_t num_bytes)
{
    struct tb_nic_id active = roster->ids[is_read ? dst : src];
    Transfer transfer =
        tb_transfer_new(tb_roster_memory(roster, TB_SIDE_SRC, src),
                        tb_exe_device(EXE_NIC, active.index, active.rank),
                        tb_roster_memory(roster, TB_SIDE_DST, dst), num_queue_pairs, num_bytes);

    transfer.exeSubIndex = roster->ids[is_read ? src : dst].index;
    transfer.preferRead = is_read;
    return transfer;
}
