/* One NIC's unreliable-datagram queue pair, for marking probes. */
#ifndef TB_PLATFORM_VERBS_PROBER_H
#define TB_PLATFORM_VERBS_PROBER_H

#include "platform/verbs/nic.h"
#include "tb_marking_probe.h"

/** What a sender must know of a receiver. */
struct tb_prober_address {
    struct tb_nic_endpoint endpoint;
    uint32_t qp_number;
    uint32_t token; /* keeps out datagrams that were meant for an earlier prober */
};

struct tb_prober_arrival {
    uint32_t probe;
    int traffic_class; /* -1 where the link does not show it */
    int service_level; /* likewise */
};

/** Starts zeroed. */
struct tb_prober {
    struct tb_nic *nic;
    const NicOptions *options;
    struct tb_prober_address address;
    struct tb_prober_slot *slots; /* the first sends, and the others receive */
    int num_slots;
    struct tb_verbs_region region;
    struct tb_verbs_cq *send_cq;
    struct tb_verbs_cq *receive_cq;
    struct tb_verbs_qp *qp;
    struct tb_verbs_route *route; /* outlasts a send only if that failed */
    struct tb_error send_problem; /* after which nothing more can be sent */
};

/** Makes room for @p num_expected datagrams. Needs tb_prober_close() even after a failure. */
tb_status tb_prober_open(struct tb_prober *prober, struct tb_nic *nic, const NicOptions *options,
                         int num_expected, struct tb_error *err);

void tb_prober_close(struct tb_prober *prober);

/** Sends the datagrams of probe @p number, and waits until they have left. */
tb_status tb_prober_send(struct tb_prober *prober, const struct tb_prober_address *peer,
                         const MarkingProbe *probe, uint32_t number, struct tb_error *err);

/** Takes one datagram without waiting. @p has_arrived says whether there was one. */
tb_status tb_prober_receive(struct tb_prober *prober, bool *has_arrived,
                            struct tb_prober_arrival *arrival, struct tb_error *err);

/** How long a datagram may take to leave, or to arrive. */
int64_t tb_prober_patience_ns(const NicOptions *options);

#endif
