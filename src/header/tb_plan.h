/* From a Transfer as it was asked for to the devices that will carry it out. */
#ifndef TB_PLAN_H
#define TB_PLAN_H

#include "tb_topology.h"

struct tb_route {
    ExeDevice exe;  /* never EXE_NIC_NEAREST */
    ExeDevice peer; /* a NIC Transfer's passive NIC; otherwise the same as `exe` */
    bool is_read;   /* `exe` is the NIC at the destination */
};

static inline ExeDevice tb_route_src_end(struct tb_route route)
{
    return route.is_read ? route.peer : route.exe;
}

static inline ExeDevice tb_route_dst_end(struct tb_route route)
{
    return route.is_read ? route.exe : route.peer;
}

#endif
