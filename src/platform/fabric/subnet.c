/* Puts deadlines and messages around the fabric module. */
#include "platform/clock.h"
#include "platform/fabric/fabric_ops.h"

#include <endian.h>
#include <pthread.h>

#define MAX_ANSWER_SEC 4.0
#define LOOK_NS        (5 * TB_NS_PER_MS)

struct tb_subnet {
    const struct tb_fabric_ops *ops;
    struct tb_mad_port *port;
    struct tb_mad_origin origin;
    double timeout_sec;
    double answer_sec;
    const volatile sig_atomic_t *stop_requested;
};

tb_status tb_subnet_open(const struct tb_subnet_options *options, struct tb_subnet **subnet,
                         struct tb_error *err)
{
    const struct tb_module_header expected = {TB_FABRIC_VERSION, sizeof(struct tb_fabric_ops)};
    struct tb_subnet opened = {.ops = tb_module_load("fabric", expected, TB_MODULE_PRIVATE, err),
                               .timeout_sec = options->timeout_sec,
                               .answer_sec = TB_MIN(options->timeout_sec, MAX_ANSWER_SEC),
                               .stop_requested = options->stop_requested};

    *subnet = NULL;
    if (opened.ops == NULL)
        return err->status;
    TB_TRY(opened.ops->open(options->device, options->port, (int)(opened.answer_sec * 1000),
                            &opened.port, &opened.origin, err));
    *subnet = malloc(sizeof opened);
    if (*subnet == NULL) {
        opened.ops->close(opened.port);
        return tb_error_no_memory(err);
    }
    **subnet = opened;
    return TB_OK;
}

void tb_subnet_close(struct tb_subnet *subnet)
{
    if (subnet != NULL)
        subnet->ops->close(subnet->port);
    free(subnet);
}

static tb_status check_stop(const struct tb_subnet *subnet, struct tb_error *err)
{
    const volatile sig_atomic_t *stop = subnet->stop_requested;

    if (stop != NULL && __atomic_load_n(stop, __ATOMIC_RELAXED) != 0)
        return tb_error_set(err, TB_ERR_INTERRUPTED, "interrupted while reading the subnet");
    return TB_OK;
}

struct discovery {
    const struct tb_subnet *subnet;
    struct tb_fabric *fabric;
    struct tb_error err;
};

static void *discover(void *argument)
{
    struct discovery *job = argument;

    job->err.status = job->subnet->ops->discover(job->subnet->origin, job->fabric, &job->err);
    return NULL;
}

static tb_status await_discovery(const struct tb_subnet *subnet, pthread_t thread,
                                 struct tb_error *err)
{
    int64_t deadline_ns = tb_clock_now_ns() + tb_clock_ns_from_sec(subnet->timeout_sec);

    while (pthread_tryjoin_np(thread, NULL) != 0) {
        TB_TRY(check_stop(subnet, err));
        if (tb_clock_now_ns() > deadline_ns)
            return tb_error_set(err, TB_ERR_UNREACHABLE,
                                "discovery from %s port %d did not end within %g s",
                                subnet->origin.device, subnet->origin.port, subnet->timeout_sec);
        nanosleep(&(struct timespec){.tv_nsec = LOOK_NS}, NULL);
    }
    return TB_OK;
}

tb_status tb_subnet_discover(struct tb_subnet *subnet, struct tb_fabric *fabric,
                             struct tb_error *err)
{
    struct discovery job = {.subnet = subnet, .fabric = fabric};
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, discover, &job);

    if (cause != 0)
        return tb_error_set(err, TB_ERR_RESOURCE, "cannot start discovery: %s", strerror(cause));
    if (await_discovery(subnet, thread, err) != TB_OK) {
        /* The only way to stop libibnetdisc, at the price of its memory and its descriptor. */
        pthread_cancel(thread);
        pthread_join(thread, NULL);
        return err->status;
    }
    if (job.err.status != TB_OK) {
        *err = job.err;
        return err->status;
    }
    fabric->manager_lid = subnet->origin.manager_lid;
    return tb_fabric_complete(fabric, err);
}

static void make_gid(const struct tb_subnet *subnet, uint64_t guid, uint8_t gid[16])
{
    uint64_t big_endian = htobe64(guid);

    memcpy(gid, subnet->origin.gid_prefix, 8);
    memcpy(gid + 8, &big_endian, 8);
}

struct tb_path_query tb_subnet_query_of(const struct tb_subnet *subnet, uint64_t src_guid,
                                        uint64_t dst_guid)
{
    struct tb_path_query query = {0};

    make_gid(subnet, src_guid, query.src_gid);
    make_gid(subnet, dst_guid, query.dst_gid);
    return query;
}

static tb_status query_outcome(const struct tb_subnet *subnet, int cause, const char *who, int lid,
                               struct tb_error *err)
{
    TB_TRY(check_stop(subnet, err));
    if (cause == 0)
        return TB_OK;
    if (cause == ETIMEDOUT)
        return tb_error_set(err, TB_ERR_UNREACHABLE, "%s at LID %d did not answer within %g s", who,
                            lid, subnet->answer_sec);
    if (cause == EPROTO)
        return tb_error_set(err, TB_ERR_UNREACHABLE, "%s at LID %d refused the query", who, lid);
    return tb_error_set(err, TB_ERR_DEVICE, "cannot query %s through %s port %d: %s", who,
                        subnet->origin.device, subnet->origin.port, strerror(cause));
}

tb_status tb_subnet_find_path(struct tb_subnet *subnet, const struct tb_path_query *query,
                              struct tb_path_record *record, struct tb_error *err)
{
    const struct tb_mad_origin *origin = &subnet->origin;

    if (!origin->is_active || origin->manager_lid == 0)
        return tb_error_set(err, TB_ERR_UNREACHABLE,
                            "no subnet manager has activated %s port %d, so there is no subnet "
                            "administrator to ask",
                            origin->device, origin->port);
    return query_outcome(subnet, subnet->ops->query_path(subnet->port, query, record),
                         "the subnet manager's administrator", origin->manager_lid, err);
}

static tb_status find_lid(const struct tb_fabric *fabric, int port, int *lid, struct tb_error *err)
{
    *lid = tb_fabric_lid_of(fabric, port);
    if (*lid == 0 || *lid > TB_MAX_UNICAST_LID)
        return tb_error_set(err, TB_ERR_UNREACHABLE, "no subnet manager has given %s a LID",
                            tb_fabric_node_name(tb_fabric_node_of(fabric, port)));
    return TB_OK;
}

tb_status tb_subnet_read_routes(struct tb_subnet *subnet, struct tb_fabric *fabric, int node,
                                struct tb_error *err)
{
    bool is_read[(UINT16_MAX + 1) / TB_LIDS_PER_BLOCK] = {0};
    struct tb_fabric_node *own = &fabric->nodes[node];
    tb_status status = TB_OK;
    uint8_t *table;
    int lid;

    TB_TRY(find_lid(fabric, own->first_port, &lid, err));
    table = calloc((size_t)fabric->num_lids / TB_LIDS_PER_BLOCK + 1, TB_LIDS_PER_BLOCK);
    if (table == NULL)
        return tb_error_no_memory(err);
    for (int i = 0; status == TB_OK && i < fabric->num_hosts; i++) {
        int block = fabric->ports[fabric->hosts[i]].lid / TB_LIDS_PER_BLOCK;
        uint8_t *entries = table + (size_t)block * TB_LIDS_PER_BLOCK;

        if (!is_read[block])
            status =
                query_outcome(subnet, subnet->ops->query_routes(subnet->port, lid, block, entries),
                              own->name, lid, err);
        is_read[block] = true;
    }
    free(status == TB_OK ? own->exit_ports : table);
    if (status == TB_OK)
        own->exit_ports = table;
    return status;
}

tb_status tb_subnet_read_errors(struct tb_subnet *subnet, const struct tb_fabric *fabric, int port,
                                uint32_t counts[TB_NUM_PORT_ERRORS], struct tb_error *err)
{
    int lid, cause;

    TB_TRY(find_lid(fabric, port, &lid, err));
    cause = subnet->ops->query_errors(subnet->port, lid, fabric->ports[port].number, counts);
    return query_outcome(subnet, cause, tb_fabric_node_name(tb_fabric_node_of(fabric, port)), lid,
                         err);
}

tb_status tb_subnet_read_weights(struct tb_subnet *subnet, const struct tb_fabric *fabric, int port,
                                 struct tb_lane_weights *weights, struct tb_error *err)
{
    int lid, cause;

    TB_TRY(find_lid(fabric, port, &lid, err));
    cause = subnet->ops->query_weights(subnet->port, lid, fabric->ports[port].number, weights);
    return query_outcome(subnet, cause, tb_fabric_node_name(tb_fabric_node_of(fabric, port)), lid,
                         err);
}
