/* The attributes that we ask for. */
#include "fabric_module.h"

#include <endian.h>
#include <infiniband/sa.h>

#define PATH_HAS_GIDS       0x000C
#define PATH_HAS_PKEY       0x2000
#define SA_NO_RECORDS       0x0300
#define SA_INVALID_GID      0x0500
#define SELECTED_VALUE      0x3F /* the two bits above say how it was selected */
#define WEIGHTS_PER_BLOCK   32
#define LOW_PRIORITY_BLOCK  1
#define HIGH_PRIORITY_BLOCK 3

static int query_path(struct tb_mad_port *port, const struct tb_path_query *query,
                      struct tb_path_record *record)
{
    struct mad_request request = {.agent = MAD_AGENT_ADMINISTRATOR,
                                  .lid = (int)port->local.sm_lid,
                                  .attribute = IB_SA_ATTR_PATHRECORD,
                                  .component_mask = PATH_HAS_GIDS};
    struct ibv_path_record path = {0};
    int cause, mtu_code;

    memcpy(path.sgid.raw, query->src_gid, sizeof path.sgid.raw);
    memcpy(path.dgid.raw, query->dst_gid, sizeof path.dgid.raw);
    path.pkey = htobe16((uint16_t)query->pkey);
    if (query->pkey == 0 && query->pkey_index != 0) {
        if ((unsigned)query->pkey_index >= port->local.pkeys_size)
            return EINVAL;
        path.pkey = htobe16(port->local.pkeys[query->pkey_index]);
    }
    if (query->pkey != 0 || query->pkey_index != 0)
        request.component_mask |= PATH_HAS_PKEY;
    memcpy(request.data, &path, sizeof path);
    *record = (struct tb_path_record){0};
    cause = mad_port_get(port, &request);
    if (cause != 0)
        return request.status == SA_NO_RECORDS || request.status == SA_INVALID_GID ? 0 : cause;
    memcpy(&path, request.data, sizeof path);
    mtu_code = path.mtu & SELECTED_VALUE;
    if (mtu_code < IBV_MTU_256 || mtu_code > IBV_MTU_4096)
        return EPROTO;
    *record = (struct tb_path_record){.exists = true,
                                      .service_level = be16toh(path.qosclass_sl) & 0xF,
                                      .mtu_bytes = 128 << mtu_code,
                                      .rate_code = path.rate & SELECTED_VALUE,
                                      .pkey = be16toh(path.pkey)};
    return 0;
}

static int query_routes(struct tb_mad_port *port, int lid, int block,
                        uint8_t exit_ports[TB_LIDS_PER_BLOCK])
{
    struct mad_request request = {MAD_AGENT_SUBNET, lid, IB_ATTR_LINEARFORWTBL,
                                  .modifier = (unsigned)block};
    int cause = mad_port_get(port, &request);

    memcpy(exit_ports, request.data, TB_LIDS_PER_BLOCK);
    return cause;
}

static int query_errors(struct tb_mad_port *port, int lid, int number,
                        uint32_t counts[TB_NUM_PORT_ERRORS])
{
    /* In the order of tb_port_error_name(). */
    static const enum MAD_FIELDS fields[TB_NUM_PORT_ERRORS] = {
        IB_PC_ERR_SYM_F,        IB_PC_LINK_RECOVERS_F, IB_PC_LINK_DOWNED_F,   IB_PC_ERR_RCV_F,
        IB_PC_ERR_PHYSRCV_F,    IB_PC_XMT_DISCARDS_F,  IB_PC_ERR_XMTCONSTR_F, IB_PC_ERR_RCVCONSTR_F,
        IB_PC_ERR_LOCALINTEG_F, IB_PC_ERR_EXCESS_OVR_F};
    struct mad_request request = {MAD_AGENT_PERFORMANCE, lid, .attribute = IB_GSI_PORT_COUNTERS};
    int cause;

    mad_set_field(request.data, 0, IB_PC_PORT_SELECT_F, (uint32_t)number);
    cause = mad_port_get(port, &request);
    for (int i = 0; i < TB_NUM_PORT_ERRORS; i++)
        counts[i] = mad_get_field(request.data, 0, fields[i]);
    return cause;
}

static int sum_weights(struct tb_mad_port *port, int lid, int number, unsigned first_block,
                       unsigned num_entries, int sums[TB_NUM_LANES])
{
    for (unsigned done = 0; done < num_entries; done += WEIGHTS_PER_BLOCK) {
        unsigned block = first_block + done / WEIGHTS_PER_BLOCK;
        struct mad_request request = {MAD_AGENT_SUBNET, lid, IB_ATTR_VL_ARBITRATION,
                                      .modifier = block << 16 | (unsigned)number};
        int cause = mad_port_get(port, &request);

        if (cause != 0)
            return cause;
        for (size_t i = 0; i < TB_MIN(num_entries - done, WEIGHTS_PER_BLOCK); i++)
            sums[request.data[2 * i] & 0xF] += request.data[2 * i + 1];
    }
    return 0;
}

static int query_weights(struct tb_mad_port *port, int lid, int number,
                         struct tb_lane_weights *weights)
{
    struct mad_request info = {MAD_AGENT_SUBNET, lid, IB_ATTR_PORT_INFO,
                               .modifier = (unsigned)number};
    int cause = mad_port_get(port, &info);

    *weights = (struct tb_lane_weights){0};
    if (cause == 0)
        cause = sum_weights(port, lid, number, LOW_PRIORITY_BLOCK,
                            mad_get_field(info.data, 0, IB_PORT_VL_ARBITRATION_LOW_CAP_F),
                            weights->low);
    if (cause == 0)
        cause = sum_weights(port, lid, number, HIGH_PRIORITY_BLOCK,
                            mad_get_field(info.data, 0, IB_PORT_VL_ARBITRATION_HIGH_CAP_F),
                            weights->high);
    return cause;
}

TB_MODULE(tb_fabric_ops, TB_FABRIC_VERSION, .open = mad_port_open, .close = mad_port_close,
          .discover = mad_discover, .query_path = query_path, .query_routes = query_routes,
          .query_errors = query_errors, .query_weights = query_weights);
