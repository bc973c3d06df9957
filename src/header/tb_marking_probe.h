/* Datagrams between NICs, which show the traffic class and service level as they arrive. */
#ifndef TB_MARKING_PROBE_H
#define TB_MARKING_PROBE_H

#include "tb_context.h"
#include "tb_nic_port.h"

#define TB_PROBE_DATAGRAMS    4 /* each with its own flow label, so that they may take other paths */
#define TB_ROUTE_HEADER_BYTES 40

typedef struct MarkingProbe {
    int srcRank;
    int srcNic;
    int dstRank;
    int dstNic;
    int trafficClass;
    int serviceLevel;
} MarkingProbe;

typedef struct MarkingResult {
    tb_status status; /* TB_OK once all were sent, whether or not they arrived */
    int numReceived;
    int numRemarked;  /* of those; the ECN bits do not count */
    int trafficClass; /* as seen, in a remarked datagram if any; -1 where it is not known */
    int serviceLevel; /* likewise */
    char errMsg[160];
} MarkingResult;

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Sends TB_PROBE_DATAGRAMS for each probe, all in three collective steps. What has not arrived two
 * seconds (or `nic.timeoutSec`, if that is less) after the last was sent is lost.
 *
 * Every rank must call it with the same probes. The failure of a NIC is a result. TB_ERR_INVALID
 * means that nothing was sent, and any other error that the job is over.
 *
 * @param results @p count of them, which hold something on the ranks that get figures (see
 *        `general.resultsOnAllRanks`)
 */
tb_status tb_probe_markings(struct tb_context *context, const ConfigOptions *config,
                            const MarkingProbe *probes, int count, MarkingResult *results,
                            struct tb_error *err);

#ifdef __cplusplus
}
#endif

/**
 * The traffic class in the bytes that precede a datagram received at @p gid; -1 if they are not a
 * header. An IPv4 header fills their second half, and the first half is undefined.
 */
static inline int tb_route_header_traffic_class(const uint8_t header[TB_ROUTE_HEADER_BYTES],
                                                const GidEntry *gid)
{
    if (gid->type == GID_TYPE_ROCE_V2 && tb_gid_is_ipv4(gid))
        return header[20] >> 4 == 4 ? header[21] : -1;
    return header[0] >> 4 == 6 ? (header[0] & 0xf) << 4 | header[1] >> 4 : -1;
}

static inline bool tb_class_is_remarked(int sent, int seen)
{
    return seen >= 0 && tb_traffic_class_dscp(seen) != tb_traffic_class_dscp(sent);
}

static inline bool tb_level_is_remarked(int sent, int seen)
{
    return seen >= 0 && seen != sent;
}

/** Counts one datagram that arrived with this class and level, each -1 if unknown. */
static inline void tb_marking_result_add(const MarkingProbe *probe, int traffic_class,
                                         int service_level, MarkingResult *result)
{
    bool is_remarked = tb_class_is_remarked(probe->trafficClass, traffic_class) ||
                       tb_level_is_remarked(probe->serviceLevel, service_level);

    if (is_remarked || result->numRemarked == 0) {
        result->trafficClass = traffic_class;
        result->serviceLevel = service_level;
    }
    result->numReceived++;
    result->numRemarked += is_remarked;
}

#endif
