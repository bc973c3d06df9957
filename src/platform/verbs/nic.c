/* A NIC's ports and addresses, and the facts about it that only sysfs has. */
#include "platform/verbs/nic.h"

#include <errno.h>
#include <limits.h>

const char *tb_sysfs_line(const char *directory, char line[TB_SYSFS_LINE_BYTES], const char *format,
                          ...)
{
    char path[PATH_MAX];
    size_t used = (size_t)snprintf(path, sizeof path, "%s/", directory);
    va_list args;
    FILE *file;

    va_start(args, format);
    vsnprintf(path + used, sizeof path - used, format, args);
    va_end(args);
    file = fopen(path, "re");
    if (file == NULL || fgets(line, TB_SYSFS_LINE_BYTES, file) == NULL)
        line[0] = '\0';
    if (file != NULL)
        fclose(file);
    line[strcspn(line, "\n")] = '\0';
    return line;
}

static void read_gids(struct tb_nic *nic, int port, int table_size)
{
    char line[TB_SYSFS_LINE_BYTES];

    if (nic->gid_port == port)
        return;
    nic->num_gids = 0;
    for (int index = 0; index < TB_MIN(table_size, TB_NIC_MAX_GIDS); index++) {
        GidEntry *gid = &nic->gids[nic->num_gids];

        if (nic->ops->query_gid(nic->device, port, index, gid) != 0 || tb_gid_is_empty(gid))
            continue;
        if (tb_sysfs_line(nic->info.sysfs_path, line, "ports/%d/gid_attrs/ndevs/%d", port,
                          index)[0] != '\0')
            snprintf(gid->netdev, sizeof gid->netdev, "%s", line);
        nic->num_gids++;
    }
    nic->gid_port = nic->num_gids > 0 ? port : 0;
}

tb_status tb_nic_choose_gid(struct tb_nic *nic, const NicOptions *options,
                            const struct tb_verbs_port *port, GidEntry *gid, struct tb_error *err)
{
    bool is_roce = port->link_layer == LINK_LAYER_ETHERNET;

    read_gids(nic, options->ibPort, is_roce ? port->num_gids : 1);
    if (is_roce && options->ibGidIndex >= 0)
        return tb_gid_find(nic->gids, nic->num_gids, options->ibGidIndex, gid, err);
    *gid = tb_gid_choose(nic->gids, nic->num_gids, options->ipAddressFamily, options->roceVersion);
    if (gid->index < 0)
        return tb_error_set(err, TB_ERR_DEVICE, "port %d has no GID%s", options->ibPort,
                            is_roce ? "; RoCE needs an IP address on its network interface" : "");
    return TB_OK;
}

tb_status tb_nic_query_port(struct tb_nic *nic, int port, struct tb_verbs_port *info,
                            struct tb_error *err)
{
    int cause = nic->info.open_error;

    /* Clients take the words for ENOENT as a failed run, though the other NICs may do. */
    if (nic->device == NULL)
        return tb_error_set(err, TB_ERR_DEVICE, "cannot open the device: %s",
                            cause == ENOENT ? "it is missing from /dev/infiniband"
                                            : strerror(cause));
    if (port < 1 || port > nic->info.num_ports)
        return tb_error_set(err, TB_ERR_INVALID, "IB_PORT_NUMBER is %d, but the last port is %d",
                            port, nic->info.num_ports);
    cause = nic->ops->query_port(nic->device, port, info);
    if (cause != 0)
        return tb_error_set(err, TB_ERR_DEVICE, "cannot query port %d: %s", port, strerror(cause));
    if (!info->is_active)
        return tb_error_set(err, TB_ERR_PORT_DOWN, "port %d is %s", port, info->state);
    return TB_OK;
}

bool tb_nic_next_event(struct tb_nic *nic, struct tb_verbs_event *event)
{
    while (nic->device != NULL && nic->ops->next_event(nic->device, event)) {
        if (event->kind == TB_VERBS_EVENT_PORT)
            nic->gid_port = 0;
        if (event->kind != TB_VERBS_EVENT_ROUTINE)
            return true;
    }
    return false;
}

tb_status tb_nic_read_endpoint(struct tb_nic *nic, const NicOptions *options,
                               struct tb_nic_endpoint *endpoint, struct tb_error *err)
{
    struct tb_verbs_event earlier;
    struct tb_verbs_port port;
    GidEntry gid;

    while (tb_nic_next_event(nic, &earlier))
        continue;
    TB_TRY(tb_nic_query_port(nic, options->ibPort, &port, err));
    if (options->pkeyIndex > 0 && options->pkeyIndex >= port.num_pkeys)
        return tb_error_set(err, TB_ERR_INVALID,
                            "NIC_PKEY_INDEX is %d, but the port's last index is %d",
                            options->pkeyIndex, TB_MAX(port.num_pkeys - 1, 0));
    TB_TRY(tb_nic_choose_gid(nic, options, &port, &gid, err));
    *endpoint = (struct tb_nic_endpoint){
        .version = TB_NIC_ENDPOINT_VERSION,
        .max_message_bytes = port.max_message_bytes,
        .lid = (uint32_t)port.lid,
        .mtu_bytes = (uint32_t)port.mtu_bytes,
        .link_layer = (uint8_t)port.link_layer,
        .port = (uint8_t)options->ibPort,
        .needs_global_route = port.needs_global_route,
        .max_reads_issued = (uint8_t)TB_MIN(nic->info.max_reads_issued, UINT8_MAX),
        .max_reads_served = (uint8_t)TB_MIN(nic->info.max_reads_served, UINT8_MAX),
    };
    tb_nic_endpoint_set_gid(endpoint, &gid);
    return TB_OK;
}

/* The nearest PCI function above the device, which for a sub-function is not its parent. */
static void describe_pci(const struct tb_nic *nic, NicInfo *info)
{
    char path[PATH_MAX], resolved[PATH_MAX], line[TB_SYSFS_LINE_BYTES];
    char *slash;

    snprintf(path, sizeof path, "%s/device", nic->info.sysfs_path);
    if (realpath(path, resolved) == NULL)
        return;
    while ((slash = strrchr(resolved, '/')) != NULL) {
        int length = 0;

        sscanf(slash + 1, "%*[0-9a-f]:%*2[0-9a-f]:%*2[0-9a-f].%*1[0-7]%n", &length);
        if (length > 0 && slash[1 + length] == '\0') {
            snprintf(info->pciBusId, sizeof info->pciBusId, "%s", slash + 1);
            break;
        }
        *slash = '\0';
    }
    info->pcieGigatransfers =
        strtod(tb_sysfs_line(nic->info.sysfs_path, line, "device/current_link_speed"), NULL);
    info->pcieLanes = (int)strtol(
        tb_sysfs_line(nic->info.sysfs_path, line, "device/current_link_width"), NULL, 10);
}

/* sysfs comes before the codes, which stop at NDR unless library and kernel are both recent. */
static uint64_t rate_bits_per_sec(const struct tb_nic *nic, int number,
                                  const struct tb_verbs_port *port)
{
    char line[TB_SYSFS_LINE_BYTES];
    double gigabits =
        strtod(tb_sysfs_line(nic->info.sysfs_path, line, "ports/%d/rate", number), NULL);

    if (port->bits_per_sec != 0)
        return port->bits_per_sec;
    if (gigabits > 0)
        return (uint64_t)(gigabits * 1e9);
    return tb_port_bits_per_sec(port->width_code, port->speed_code);
}

static int forced_traffic_class(const struct tb_nic *nic, int port)
{
    static const char prefix[] = "Global tclass=";
    char line[TB_SYSFS_LINE_BYTES];

    if (strncmp(tb_sysfs_line(nic->info.sysfs_path, line, "tc/%d/traffic_class", port), prefix,
                strlen(prefix)) != 0)
        return -1;
    return (int)strtol(line + strlen(prefix), NULL, 10);
}

/* A device's directory lies in class/infiniband, beside class/net. */
static int count_bond_members(const struct tb_nic *nic, const char *netdev)
{
    char classes[sizeof nic->info.sysfs_path];
    char line[TB_SYSFS_LINE_BYTES], *rest = line, *slash;
    int count = 0;

    memcpy(classes, nic->info.sysfs_path, sizeof classes);
    for (int level = 0; level < 2; level++) {
        if ((slash = strrchr(classes, '/')) != NULL)
            *slash = '\0';
    }
    if (strncmp(tb_sysfs_line(classes, line, "net/%s/bonding/mode", netdev), "active-backup", 13) ==
        0)
        return 1;
    tb_sysfs_line(classes, line, "net/%s/bonding/slaves", netdev);
    while (strtok_r(rest, " ", &rest) != NULL)
        count++;
    return count;
}

static void describe_address(struct tb_nic *nic, const DeviceOptions *options,
                             const struct tb_verbs_port *port, NicInfo *info)
{
    NicOptions choice = {.ibPort = options->ibPort,
                         .ibGidIndex = -1,
                         .ipAddressFamily = options->ipAddressFamily,
                         .roceVersion = options->roceVersion};
    struct tb_error ignored; /* a Transfer that needs the GID meets the same error */
    const GidEntry *first;
    GidEntry gid;

    if (tb_nic_choose_gid(nic, &choice, port, &gid, &ignored) != TB_OK)
        return;
    /* As ibstat has it, on RoCE too: the second half of the first GID. */
    first = port->link_layer == LINK_LAYER_INFINIBAND ? &gid : &nic->gids[0];
    for (int i = 8; i < 16; i++)
        info->portGuid = info->portGuid << 8 | first->raw[i];
    if (port->link_layer != LINK_LAYER_INFINIBAND && port->is_active) {
        info->gid = gid;
        info->numBondMembers = count_bond_members(nic, gid.netdev);
    }
}

static void point_to_active_port(struct tb_nic *nic, struct tb_error *problem)
{
    struct tb_verbs_port port;
    struct tb_error ignored;

    for (int number = 1; nic->info.num_ports > 1 && number <= nic->info.num_ports; number++) {
        if (tb_nic_query_port(nic, number, &port, &ignored) == TB_OK) {
            tb_error_advise(problem, "IB_PORT_NUMBER=%d would choose an active one", number);
            return;
        }
    }
}

void tb_nic_describe(struct tb_nic *nic, const DeviceOptions *options, NicInfo *info)
{
    struct tb_verbs_port port = {.state = "UNKNOWN"};
    struct tb_error problem = {0};
    tb_status status = tb_nic_query_port(nic, options->ibPort, &port, &problem);

    *info = (NicInfo){
        .active = status == TB_OK,
        .port = options->ibPort,
        .linkLayer = port.link_layer,
        .mtuBytes = port.mtu_bytes,
        .numLanes = tb_port_num_lanes(port.width_code),
        .rateBitsPerSec = rate_bits_per_sec(nic, options->ibPort, &port),
        .maxMsgBytes = port.max_message_bytes,
        .lid = port.lid,
        .gid = tb_gid_none(),
        .dmabufSupported = nic->info.has_dmabuf,
        .forcedTrafficClass = forced_traffic_class(nic, options->ibPort),
        .numaNode = -1,
        .closestGpu = -1,
    };
    if (status == TB_ERR_PORT_DOWN)
        point_to_active_port(nic, &problem);
    if (status == TB_OK || status == TB_ERR_PORT_DOWN)
        describe_address(nic, options, &port, info);
    snprintf(info->name, sizeof info->name, "%s", nic->info.name);
    snprintf(info->firmware, sizeof info->firmware, "%s", nic->info.firmware);
    snprintf(info->portState, sizeof info->portState, "%s", port.state);
    snprintf(info->problem, sizeof info->problem, "%s", problem.message);
    describe_pci(nic, info);
}
