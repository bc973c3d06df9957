/* Unreliable datagrams. The opaque handles are the library's. */
#include "verbs_module.h"

/* Any key will do but one with the top bit, which needs privilege. */
#define QUEUE_KEY 0x54426e63

int verbs_start_datagrams(struct tb_verbs_qp *qp, int port, int pkey_index)
{
    static const struct {
        enum ibv_qp_state state;
        int mask;
    } steps[] = {
        {IBV_QPS_INIT, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {IBV_QPS_RTR, IBV_QP_STATE},
        {IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_SQ_PSN},
    };
    struct ibv_qp_attr attr = {
        .pkey_index = (uint16_t)pkey_index, .port_num = (uint8_t)port, .qkey = QUEUE_KEY};
    int cause = 0;

    for (size_t i = 0; i < TB_COUNT(steps) && cause == 0; i++) {
        attr.qp_state = steps[i].state;
        cause = ibv_modify_qp((struct ibv_qp *)qp, &attr, steps[i].mask);
    }
    return cause;
}

int verbs_create_route(struct tb_verbs_device *device, const struct tb_nic_path *path,
                       struct tb_verbs_route **route)
{
    struct ibv_ah_attr address = verbs_address_of(path);
    int cause = ETIMEDOUT;

    for (int i = 0; i < VERBS_LOOKUP_TRIES && cause == ETIMEDOUT; i++) {
        errno = 0;
        *route = (struct tb_verbs_route *)ibv_create_ah(device->pd, &address);
        cause = *route == NULL ? verbs_errno() : 0;
    }
    return cause;
}

void verbs_destroy_route(struct tb_verbs_route *route)
{
    ibv_destroy_ah((struct ibv_ah *)route);
}

int verbs_post_receive(struct tb_verbs_qp *qp, uint64_t id, struct tb_nic_address buffer,
                       uint32_t num_bytes)
{
    struct ibv_sge piece = {buffer.address, num_bytes, buffer.key};
    struct ibv_recv_wr request = {.wr_id = id, .sg_list = &piece, .num_sge = 1}, *refused;

    return ibv_post_recv((struct ibv_qp *)qp, &request, &refused);
}

int verbs_post_datagram(struct tb_verbs_qp *qp, struct tb_verbs_route *route, uint32_t peer_number,
                        struct tb_nic_address payload, uint32_t num_bytes)
{
    struct ibv_sge piece = {payload.address, num_bytes, payload.key};
    struct ibv_send_wr *refused;
    struct ibv_send_wr request = {
        .sg_list = &piece,
        .num_sge = 1,
        .opcode = IBV_WR_SEND,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.ud = {(struct ibv_ah *)route, peer_number, QUEUE_KEY},
    };

    return ibv_post_send((struct ibv_qp *)qp, &request, &refused);
}
