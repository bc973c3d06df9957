/* Listing, opening and querying devices. */
#include "objects.h"

#include <endian.h>
#include <stdlib.h>

#undef ibv_get_device_list
#undef ibv_query_port

static struct device *devices;
static int num_devices;

static void load_devices(void)
{
    config_load(&devices, &num_devices);
}

struct ibv_device **ibv_get_device_list(int *num_listed)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_devices);
    if (DOUBLE_CALL("devices=%d", num_devices)) {
        errno = ENOMEM;
        return NULL;
    }
    struct ibv_device **list = allocate_zeroed((size_t)num_devices + 1, sizeof(void *));
    for (int i = 0; i < num_devices; i++)
        list[i] = &devices[i].base;
    if (num_listed != NULL)
        *num_listed = num_devices;
    double_count("ibv_device_list", 1);
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    double_count("ibv_device_list", -1);
    free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
    return ((struct device *)device)->attr.node_guid;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    if (DOUBLE_CALL("device=%s", context->device->name))
        return EIO;
    *device_attr = device_of(context)->attr;
    return 0;
}

uint32_t device_port_id(const struct ibv_context *context, uint32_t port_num)
{
    const struct device *device = device_of(context);

    if (port_num >= 1 && port_num <= device->attr.phys_port_cnt)
        return device->port_ids[port_num - 1];
    DOUBLE_VIOLATION("%s has no port %u", device->base.name, port_num);
    return 0;
}

static int query_port(struct ibv_context *context, uint8_t port_num, struct ibv_port_attr *attr,
                      size_t attr_size)
{
    const struct fabric_port *port = fabric_port(device_port_id(context, port_num));

    double_log("ibv_query_port", "device=%s port=%u", context->device->name, port_num);
    if (double_fails("ibv_query_port"))
        return EIO;
    if (port == NULL)
        return EINVAL;
    struct ibv_port_attr current = port->config.attr;
    current.state = fabric_port_state(port);
    memcpy(attr, &current, attr_size < sizeof current ? attr_size : sizeof current);
    return 0;
}

/* The exported function is the old, short form. The header's inline reaches the full one. */
int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    return query_port(context, port_num, (struct ibv_port_attr *)port_attr,
                      offsetof(struct ibv_port_attr, port_cap_flags2));
}

/* Of rdma-core 62, so older headers do not declare it. It counts every port of a bond. */
int ibv_query_port_speed(struct ibv_context *context, uint32_t port_num, uint64_t *port_speed);

int ibv_query_port_speed(struct ibv_context *context, uint32_t port_num, uint64_t *port_speed)
{
    const struct fabric_port *port = fabric_port(device_port_id(context, port_num));

    if (port == NULL || port->config.effective_bits_per_sec == 0)
        return EOPNOTSUPP;
    *port_speed = (uint64_t)port->config.effective_bits_per_sec / 100000000;
    return 0;
}

static int query_gid(struct ibv_context *context, uint32_t port_num, uint32_t index,
                     struct ibv_gid_entry *entry)
{
    const struct fabric_port *port = fabric_port(device_port_id(context, port_num));

    if (port == NULL || index >= (uint32_t)port->config.attr.gid_tbl_len)
        return EINVAL;
    const struct gid_entry *found = fabric_port_gid(port, index);
    if (found == NULL)
        return ENODATA;
    *entry = (struct ibv_gid_entry){found->gid, index, port_num, found->type, found->ifindex};
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    if (double_fails("ibv_query_gid_ex"))
        return EIO;
    if (flags != 0 || entry_size < sizeof *entry)
        return REFUSE(EINVAL, "flags %u or entry size %zu", flags, entry_size);
    return query_gid(context, port_num, gid_index, entry);
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    struct ibv_gid_entry entry = {0};
    int cause =
        double_fails(__func__) ? EIO : query_gid(context, port_num, (uint32_t)index, &entry);

    if (cause != 0 && cause != ENODATA) {
        errno = cause;
        return -1;
    }
    *gid = entry.gid;
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    const struct fabric_port *port = fabric_port(device_port_id(context, port_num));

    if (double_fails(__func__) || port == NULL || index < 0 ||
        index >= port->config.attr.pkey_tbl_len) {
        errno = EINVAL;
        return -1;
    }
    *pkey = htobe16(port->config.pkeys[index]);
    return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    if (DOUBLE_CALL("device=%s", device->name)) {
        errno = EACCES;
        return NULL;
    }
    struct context *context = allocate_zeroed(1, sizeof *context);
    pthread_mutex_init(&context->lock, NULL);
    context->verbs.sz = sizeof context->verbs;
    context->verbs.query_port = query_port;
    context->verbs.context = (struct ibv_context){
        .device = device,
        .ops = {.poll_cq = cq_poll, .post_send = send_post, .post_recv = datagram_post_receive},
        .cmd_fd = -1,
        .num_comp_vectors = 1,
        .abi_compat = __VERBS_ABI_IS_EXTENDED,
    };
    events_start(context);
    double_count("ibv_context", 1);
    return &context->verbs.context;
}

int ibv_close_device(struct ibv_context *base)
{
    struct context *context = context_of(base);

    double_log(__func__, "device=%s", base->device->name);
    if (context->num_children != 0) {
        REFUSE(EBUSY, "%s still has protection domains or completion queues", base->device->name);
        return -1;
    }
    events_stop(context);
    pthread_mutex_destroy(&context->lock);
    free(context);
    double_count("ibv_context", -1);
    return 0;
}
