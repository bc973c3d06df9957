#include "fabric.h"

#include "platform/clock.h"

#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    MAX_PORTS = 1 << 13,
    MAX_QPS = 1 << 17,
    MAX_MRS = 1 << 15,
    NUMBER_MASK = 0xffffff
};
enum {
    PORT_ABSENT,
    PORT_BEING_ADDED,
    PORT_PRESENT
};

/* The file is sparse, and all zeros is an empty fabric. */
static struct {
    _Atomic uint32_t last_id, last_qp_number, last_mr_number;
    struct fabric_port ports[MAX_PORTS];
    struct fabric_qp qps[MAX_QPS];
    struct fabric_mr mrs[MAX_MRS];
} * fabric;

static struct fabric_process self;

void fabric_attach(const char *path, pid_t harness_pid)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0 || ftruncate(fd, sizeof *fabric) != 0)
        err(EXIT_FAILURE, "verbs double: %s", path);
    fabric = mmap(NULL, sizeof *fabric, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (fabric == MAP_FAILED)
        err(EXIT_FAILURE, "verbs double: %s", path);
    madvise(fabric, sizeof *fabric, MADV_RANDOM);
    close(fd);
    self = (struct fabric_process){getpid(), tb_clock_now_ns(), &self.token};
    /* Under Yama, this opens our memory to the harness's other children and to nobody else. */
    prctl(PR_SET_PTRACER, harness_pid);
}

uint32_t fabric_new_id(void)
{
    return ++fabric->last_id;
}

void fabric_port_add(uint32_t id, const struct port_config *config)
{
    int absent = PORT_ABSENT;

    if (id == 0 || id >= MAX_PORTS)
        errx(EXIT_FAILURE, "verbs double: port id %u is out of range", id);
    struct fabric_port *port = &fabric->ports[id];
    if (atomic_compare_exchange_strong(&port->stage, &absent, PORT_BEING_ADDED)) {
        port->config = *config;
        port->stage = PORT_PRESENT;
    }
    while (port->stage != PORT_PRESENT)
        sched_yield();
}

struct fabric_port *fabric_port(uint32_t id)
{
    return id != 0 ? &fabric->ports[id] : NULL;
}

uint32_t fabric_port_with_gid(const union ibv_gid *gid)
{
    for (uint32_t id = 1; id < MAX_PORTS; id++) {
        const struct fabric_port *port = &fabric->ports[id];

        for (int i = 0; port->stage == PORT_PRESENT && i < port->config.num_gids; i++) {
            if (memcmp(port->config.gids[i].gid.raw, gid->raw, sizeof gid->raw) == 0)
                return id;
        }
    }
    return 0;
}

uint32_t fabric_port_with_lid(uint16_t lid)
{
    for (uint32_t id = 1; lid != 0 && id < MAX_PORTS; id++) {
        if (fabric->ports[id].stage == PORT_PRESENT && fabric->ports[id].config.attr.lid == lid)
            return id;
    }
    return 0;
}

const struct gid_entry *fabric_port_gid(const struct fabric_port *port, uint32_t index)
{
    for (int i = 0; i < port->config.num_gids; i++) {
        if (port->config.gids[i].index == index)
            return &port->config.gids[i];
    }
    return NULL;
}

enum ibv_port_state fabric_port_state(const struct fabric_port *port)
{
    int64_t since_ns = port->down_since_ns;
    int64_t for_ns = port->config.down_for_ms * TB_NS_PER_MS;

    if (since_ns != 0 && (for_ns == 0 || tb_clock_now_ns() < since_ns + for_ns))
        return IBV_PORT_DOWN;
    return port->config.attr.state;
}

static bool cable_drops(const struct port_config *port, uint32_t packet_bytes,
                        struct marking marking)
{
    return port->is_cut || (port->switch_mtu_bytes != 0 && packet_bytes > port->switch_mtu_bytes) ||
           marking.traffic_class == port->dropped.traffic_class ||
           marking.service_level == port->dropped.service_level;
}

static void rewrite(struct marking change, struct marking *marking)
{
    if (change.traffic_class >= 0)
        marking->traffic_class = change.traffic_class;
    if (change.service_level >= 0)
        marking->service_level = change.service_level;
}

enum fabric_delivery fabric_deliver(const struct fabric_port *from, const struct fabric_port *to,
                                    uint32_t packet_bytes, struct marking *marking)
{
    if (from == NULL || to == NULL)
        return DROPPED;
    bool is_up =
        fabric_port_state(from) == IBV_PORT_ACTIVE && fabric_port_state(to) == IBV_PORT_ACTIVE;
    /* Loopback turns round inside the NIC. */
    bool has_path = from == to || (from->config.network == to->config.network &&
                                   !cable_drops(&from->config, packet_bytes, *marking) &&
                                   !cable_drops(&to->config, packet_bytes, *marking));
    if (from != to) {
        rewrite(from->config.tx_rewrite, marking);
        rewrite(to->config.rx_rewrite, marking);
    }
    if (is_up && has_path)
        return DELIVERED;
    return from->config.is_silent || to->config.is_silent ? DROPPED_SILENTLY : DROPPED;
}

static int64_t book(_Atomic int64_t *free_ns, int64_t bytes_per_sec, uint32_t num_bytes,
                    int64_t ready_ns)
{
    if (bytes_per_sec == 0)
        return ready_ns;
    int64_t duration_ns = num_bytes * TB_NS_PER_SEC / bytes_per_sec;
    int64_t seen_ns = *free_ns;
    int64_t end_ns = 0;
    do {
        end_ns = MAX(seen_ns, ready_ns) + duration_ns;
    } while (!atomic_compare_exchange_weak(free_ns, &seen_ns, end_ns));
    return end_ns;
}

int64_t fabric_pace(struct fabric_port *from, struct fabric_port *to, uint32_t num_bytes,
                    int64_t ready_ns)
{
    if (from == NULL || to == NULL)
        return ready_ns;
    bool is_slow = to->config.attr.lid < 63 && (from->config.slow_peers >> to->config.attr.lid & 1);
    int64_t rate = is_slow ? from->config.slow_bytes_per_sec : from->config.tx_bytes_per_sec;
    int64_t sent_ns = book(&from->tx_free_ns, rate, num_bytes, ready_ns);
    int64_t taken_ns = book(&to->rx_free_ns, to->config.rx_bytes_per_sec, num_bytes, ready_ns);
    return MAX(sent_ns, taken_ns);
}

static void account(struct fabric_port *port, uint32_t num_bytes)
{
    int64_t before = atomic_fetch_add(&port->moved_bytes, num_bytes);
    int64_t limit = port->config.down_after_bytes;

    if (before < limit && before + num_bytes >= limit)
        port->down_since_ns = tb_clock_now_ns();
}

void fabric_account(struct fabric_port *from, struct fabric_port *to, uint32_t num_bytes)
{
    account(from, num_bytes);
    account(to, num_bytes);
}

/* Numbers go round, so a stale one finds nothing for a long time. */
static bool take_slot(_Atomic uint32_t *slot, uint32_t number)
{
    uint32_t vacant = 0;

    return number > 1 && atomic_compare_exchange_strong(slot, &vacant, number);
}

struct fabric_qp *fabric_qp_claim(void)
{
    for (int tries = 0; tries < MAX_QPS; tries++) {
        uint32_t number = ++fabric->last_qp_number & NUMBER_MASK;
        struct fabric_qp *qp = &fabric->qps[number % MAX_QPS];

        if (take_slot(&qp->number, number)) {
            qp->owner = self;
            qp->num_receives = qp->num_filled = 0;
            return qp;
        }
    }
    errx(EXIT_FAILURE, "verbs double: the fabric holds only %d queue pairs", MAX_QPS);
}

struct fabric_qp *fabric_qp_visit(uint32_t number)
{
    struct fabric_qp *qp = &fabric->qps[number % MAX_QPS];

    qp->num_visitors++;
    if (number != 0 && qp->number == number)
        return qp;
    qp->num_visitors--;
    return NULL;
}

void fabric_qp_end_visit(struct fabric_qp *qp)
{
    qp->num_visitors--;
}

void fabric_qp_set_state(struct fabric_qp *qp, enum ibv_qp_state state)
{
    /* A visitor that was killed never leaves. */
    int64_t deadline_ns = tb_clock_now_ns() + TB_NS_PER_SEC;

    qp->state = state;
    while ((state == IBV_QPS_ERR || state == IBV_QPS_RESET) && qp->num_visitors > 0) {
        if (tb_clock_now_ns() > deadline_ns)
            qp->num_visitors = 0;
        sched_yield();
    }
}

struct fabric_mr *fabric_mr_claim(void)
{
    for (int tries = 0; tries < MAX_MRS; tries++) {
        uint32_t number = ++fabric->last_mr_number & NUMBER_MASK;

        if (take_slot(&fabric->mrs[number % MAX_MRS].number, number))
            return &fabric->mrs[number % MAX_MRS];
    }
    errx(EXIT_FAILURE, "verbs double: the fabric holds only %d regions", MAX_MRS);
}

const struct fabric_mr *fabric_mr_find(uint32_t number)
{
    const struct fabric_mr *mr = &fabric->mrs[number % MAX_MRS];

    return number != 0 && mr->number == number ? mr : NULL;
}

const struct fabric_process *fabric_self(void)
{
    return &self;
}

static bool copy(__typeof__(process_vm_readv) *call, pid_t pid, const char *local,
                 const char *remote, size_t num_bytes)
{
    for (size_t done = 0; done < num_bytes;) {
        struct iovec here = {(char *)local + done, num_bytes - done};
        struct iovec there = {(char *)remote + done, num_bytes - done};
        ssize_t moved = call(pid, &here, 1, &there, 1, 0);

        if (moved < 0 && (errno == EPERM || errno == ENOSYS))
            err(EXIT_FAILURE, "verbs double: this system forbids copying between processes");
        if (moved <= 0)
            return false;
        done += (size_t)moved;
    }
    return true;
}

bool fabric_read(const struct fabric_process *process, const void *remote, size_t num_bytes,
                 void *local)
{
    return copy(process_vm_readv, process->pid, local, remote, num_bytes);
}

bool fabric_write(const struct fabric_process *process, const void *local, size_t num_bytes,
                  void *remote)
{
    return copy(process_vm_writev, process->pid, local, remote, num_bytes);
}

bool fabric_process_is_alive(const struct fabric_process *process)
{
    int64_t token = 0;

    return fabric_read(process, process->token_address, sizeof token, &token) &&
           token == process->token;
}
