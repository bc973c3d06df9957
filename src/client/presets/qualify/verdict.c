#include "presets/qualify/verdict.h"

#include "output/verdict_screen.h"

const struct tb_option tb_verdict_options[] = {
    {"QUALIFY_EXCLUDE_FILE", TB_OPT_TEXT(struct tb_verdict, exclude_path),
     .flags = TB_OPTION_PER_RANK, .help = "Where to list the failing hosts, for Slurm's --exclude"},
    {0},
};

tb_status tb_verdict_open(struct tb_verdict *verdict, const struct tb_session *session,
                          struct tb_error *err)
{
    verdict->summary = json_array();
    if (verdict->exclude_path == NULL || session->topology->rank != 0 ||
        tb_atomic_file_open(&verdict->exclude_file, verdict->exclude_path, err) == TB_OK)
        return TB_OK;
    tb_error_locate(err, "QUALIFY_EXCLUDE_FILE");
    return err->status;
}

void tb_verdict_release(struct tb_verdict *verdict)
{
    tb_atomic_file_release(&verdict->exclude_file);
    free(verdict->findings.items);
    json_decref(verdict->summary);
    *verdict = (struct tb_verdict){0};
}

void tb_verdict_summarise(struct tb_verdict *verdict, const char *format, ...)
{
    char text[TB_MESSAGE_BYTES];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    json_array_append_new(verdict->summary, tb_json_text(text));
}

static json_t *title_of(const struct tb_cluster *cluster, const struct tb_finding *finding)
{
    struct tb_part part = finding->nic >= 0 ? tb_part_of(TB_PART_NIC, finding->nic)
                          : finding->subject == TB_SUBJECT_HOST
                              ? tb_part_of(TB_PART_HOST, finding->rank)
                              : finding->part;
    struct tb_part_name name;
    char title[TB_MESSAGE_BYTES];

    if (finding->subject != TB_SUBJECT_PAIR && finding->subject != TB_SUBJECT_GPU &&
        finding->rank >= 0 && finding->direction != TB_DIRECTION_NONE)
        part.kind -= TB_DIRECTION_BOTH - finding->direction;
    name = tb_part_name_of(cluster, part);
    if (finding->subject == TB_SUBJECT_PAIR)
        snprintf(title, sizeof title, "%s %s %s", name.text,
                 finding->direction == TB_DIRECTION_TX ? "to" : "and",
                 tb_part_name_of(cluster, tb_part_of(TB_PART_NIC, finding->peer_nic)).text);
    else if (finding->subject == TB_SUBJECT_GPU)
        snprintf(title, sizeof title, "the PCIe path between GPU %d and %s",
                 cluster->nics[finding->nic].gpu, name.text);
    else if (finding->rank >= 0)
        snprintf(title, sizeof title, "%s (rank %d)", name.text, finding->rank);
    else
        snprintf(title, sizeof title, "%s", name.text);
    return tb_json_text(title);
}

json_t *tb_verdict_place(const struct tb_cluster *cluster, int rank, int nic)
{
    // clang-format off
    return json_pack("{so so so so}",
                     "rank", tb_json_index(rank),
                     "host", tb_json_text(rank >= 0 ? cluster->host_names[rank] : NULL),
                     "nic", tb_json_text(nic >= 0 ? cluster->nics[nic].name : NULL),
                     "nicIndex", tb_json_index(nic >= 0 ? cluster->nics[nic].rail : -1));
    // clang-format on
}

static json_t *suspects_to_json(const struct tb_cluster *cluster, const struct tb_finding *finding)
{
    json_t *suspects = json_array();

    for (int i = 0; i < finding->num_suspects; i++)
        json_array_append_new(suspects,
                              tb_json_text(tb_part_name_of(cluster, finding->suspects[i]).text));
    return suspects;
}

static json_t *finding_to_json(const struct tb_cluster *cluster, const struct tb_finding *finding)
{
    enum tb_subject subject = finding->subject;
    int peer = finding->peer_nic;
    bool is_switch = subject == TB_SUBJECT_SWITCH || subject == TB_SUBJECT_UPLINKS;
    // clang-format off
    json_t *object = json_pack("{ss ss ss so}",
        "severity", tb_severity_name(finding->severity),
        "kind", finding->kind,
        "subject", tb_subject_name(subject),
        "title", title_of(cluster, finding));

    json_object_update_new(object, tb_verdict_place(cluster, finding->rank, finding->nic));
    json_object_update_new(object, json_pack("{ss? so so so so so so so so so so}",
        "direction",
            finding->direction != TB_DIRECTION_NONE ? tb_direction_name(finding->direction) : NULL,
        "peer", peer >= 0 ? tb_verdict_place(cluster, cluster->nics[peer].rank, peer) : json_null(),
        "gpu", tb_json_index(subject == TB_SUBJECT_GPU ? cluster->nics[finding->nic].gpu : -1),
        "rail", tb_json_index(subject == TB_SUBJECT_RAIL ? finding->place : -1),
        "switch", tb_json_text(is_switch ? cluster->switch_names[finding->place] : NULL),
        "cable",
            tb_json_text(subject == TB_SUBJECT_CABLE ? cluster->cable_names[finding->place] : NULL),
        "suspects", suspects_to_json(cluster, finding),
        "gbPerSec", tb_json_figure(finding->gb_per_sec > 0, finding->gb_per_sec),
        "expectedGbPerSec", tb_json_figure(finding->gb_per_sec > 0, finding->expected_gb_per_sec),
        "evidence", tb_json_text(finding->evidence),
        "advice", tb_json_text(finding->advice)));
    // clang-format on
    for (int i = 0; i < finding->num_facts; i++)
        json_object_set_new(object, finding->facts[i].key, json_integer(finding->facts[i].value));
    return object;
}

/** The gravest first. */
static json_t *findings_to_json(const struct tb_cluster *cluster,
                                const struct tb_findings *findings)
{
    json_t *list = json_array();

    for (int severity = TB_SEVERITY_FAIL; severity >= TB_SEVERITY_INFO; severity--) {
        for (int i = 0; i < findings->count; i++) {
            if ((int)findings->items[i].severity == severity)
                json_array_append_new(list, finding_to_json(cluster, &findings->items[i]));
        }
    }
    return list;
}

/** Whether neither a shell nor Slurm would read more into it. */
static bool is_plain_name(const char *host)
{
    size_t length =
        strspn(host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");

    return length > 0 && host[length] == '\0';
}

static tb_status write_exclude_file(struct tb_verdict *verdict, struct tb_session *session,
                                    const struct tb_cluster *cluster, struct tb_error *err)
{
    FILE *stream = verdict->exclude_file.stream;
    json_t *seen = json_object();
    int num_listed = 0;

    for (int i = 0; i < verdict->findings.count; i++) {
        const struct tb_finding *finding = &verdict->findings.items[i];
        const char *host;

        if (finding->severity != TB_SEVERITY_FAIL || finding->subject > TB_SUBJECT_HOST)
            continue;
        host = cluster->host_names[finding->rank];
        if (json_object_get(seen, host) != NULL)
            continue;
        json_object_set_new_nocheck(seen, host, json_true());
        if (!is_plain_name(host))
            tb_session_warn(
                session, "QUALIFY_EXCLUDE_FILE leaves out '%s', which is not a node's name", host);
        else
            fprintf(stream, "%s%s", num_listed++ > 0 ? "," : "", host);
    }
    fputs(num_listed > 0 ? "\n" : "", stream);
    json_decref(seen);
    return tb_atomic_file_commit(&verdict->exclude_file, err);
}

static tb_status mark_incomplete(struct tb_verdict *verdict, const struct tb_cluster *cluster,
                                 tb_status cause, struct tb_error *err)
{
    struct tb_finding finding =
        tb_finding_new(cluster, TB_SEVERITY_WARN, "incomplete", tb_part_of(TB_PART_FABRIC, 0));

    tb_finding_cite(&finding, "The run %s, so this covers only what was measured, and is no pass.",
                    cause == TB_ERR_INTERRUPTED ? "was interrupted"
                    : cause == TB_ERR_RANKS     ? "lost a rank"
                                                : "could not go on");
    tb_finding_advise(&finding, "Run again to the end before acting on it.");
    return tb_findings_add(cluster, &verdict->findings, &finding, err);
}

static const char *verdict_name(enum tb_severity worst)
{
    return worst == TB_SEVERITY_INFO ? "pass" : tb_severity_name(worst);
}

static tb_status publish(struct tb_verdict *verdict, struct tb_session *session,
                         const struct tb_cluster *cluster, tb_status cause, struct tb_error *err)
{
    json_t *report, *value;
    const char *key;

    if (cause != TB_OK)
        TB_TRY(mark_incomplete(verdict, cluster, cause, err));
    // clang-format off
    report = json_pack("{ss sb sO so}",
                       "verdict", verdict_name(tb_findings_verdict(&verdict->findings)),
                       "incomplete", cause != TB_OK,
                       "summary", verdict->summary,
                       "findings", findings_to_json(cluster, &verdict->findings));
    // clang-format on
    if (report == NULL)
        return tb_error_no_memory(err);
    tb_print_verdict(report);
    json_object_foreach (report, key, value) {
        tb_session_set_json(session, key, json_incref(value));
    }
    json_decref(report);
    return verdict->exclude_file.stream != NULL ? write_exclude_file(verdict, session, cluster, err)
                                                : TB_OK;
}

/** Replaces @p worst with rank 0's. */
static tb_status share_worst(struct tb_session *session, uint8_t *worst, struct tb_error *err)
{
    struct tb_bytes bytes = {0};
    tb_status status = tb_bytes_append(&bytes, worst, 1, err);

    if (status == TB_OK)
        status = tb_ranks_broadcast(session->context, &bytes, err);
    if (status == TB_OK)
        *worst = bytes.size == 1 ? TB_MIN(bytes.data[0], TB_SEVERITY_FAIL) : TB_SEVERITY_FAIL;
    tb_bytes_release(&bytes);
    return status;
}

tb_status tb_verdict_deliver(struct tb_verdict *verdict, struct tb_session *session,
                             const struct tb_cluster *cluster, tb_status status,
                             struct tb_error *err)
{
    uint8_t worst = (uint8_t)tb_findings_verdict(&verdict->findings);

    if (status == TB_OK)
        status = share_worst(session, &worst, err);
    if (status != TB_OK) {
        tb_ranks_abandon(session->context, err);
        tb_session_error(session, err);
    }
    if (worst == TB_SEVERITY_FAIL && (status == TB_OK || session->topology->rank == 0))
        session->exit_status = TB_EXIT_VERDICT;
    if (session->topology->rank == 0)
        TB_TRY(publish(verdict, session, cluster, status, err));
    else if (status == TB_OK)
        tb_session_info(session, "The verdict is '%s'; rank 0 has the report", verdict_name(worst));
    return status;
}
