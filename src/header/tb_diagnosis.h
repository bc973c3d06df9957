/* From samples to findings. docs/diagnosis.md gives the reasoning. */
#ifndef TB_DIAGNOSIS_H
#define TB_DIAGNOSIS_H

#include "tb_charge.h"
#include "tb_intermittent.h"

/** More unexplained pairs than this are a property of the fabric, not so many separate faults. */
#define TB_MAX_STRAYS 16

/** So few passing dips, as one hiccup of a host can cause, do not cost a pass. */
#define TB_MAX_HARMLESS_DIPS 4

/** The usual score of the samples that only this cause explains. @p scratch holds `num_bad`. */
static inline double tb_cause_score(const struct tb_evidence *evidence,
                                    const struct tb_blame *blame, int cause, double *scratch)
{
    size_t count = 0;

    for (int bad = 0; bad < blame->num_bad; bad++) {
        if (blame->bad[bad].sole_cause == cause)
            scratch[count++] = tb_evidence_score(evidence, blame->bad[bad].sample);
    }
    if (count == 0)
        return 0;
    tb_sort_doubles(scratch, count);
    return tb_top_percentile(scratch, count, 50);
}

/** @param scores gets each cause's, to be freed */
static inline tb_status tb_diagnose_causes(const struct tb_evidence *evidence,
                                           enum tb_symptom symptom, const struct tb_blame *blame,
                                           double **scores, struct tb_findings *findings,
                                           struct tb_error *err)
{
    size_t count = (size_t)blame->num_causes;

    *scores = (double *)tb_array_new(count + (size_t)blame->num_bad, sizeof **scores);
    if (*scores == NULL)
        return tb_error_no_memory(err);
    for (int i = 0; i < blame->num_causes; i++) {
        (*scores)[i] = tb_cause_score(evidence, blame, i, *scores + count);
        TB_TRY(tb_charge_cause(evidence, symptom, &blame->causes[i], (*scores)[i], findings, err));
    }
    return TB_OK;
}

/** Whether a slow sample is slower still than its causes account for. */
static inline enum tb_mark tb_mark_beyond_causes(const struct tb_evidence *evidence,
                                                 const struct tb_blame *blame, const double *scores,
                                                 int bad)
{
    const struct tb_yardstick *yardstick = &evidence->yardstick;
    double expected = yardstick->usual_score;
    enum tb_mark mark;

    if (blame->bad[bad].num_causes == 0)
        return TB_MARK_UNKNOWN;
    for (int i = 0; i < blame->num_causes; i++) {
        if (tb_probe_uses(evidence->cluster, tb_blame_probe(blame, bad), blame->causes[i].part))
            expected *= scores[i] / yardstick->usual_score;
    }
    mark = tb_mark_of_score(tb_evidence_score(evidence, blame->bad[bad].sample),
                            yardstick->peer_ratio * expected, expected);
    /* Two faults on a path cost at most their product, and perhaps less, which clears nothing. */
    return blame->bad[bad].num_causes == 1 || mark == TB_MARK_BAD ? mark : TB_MARK_UNKNOWN;
}

/** Finds a slow part inside a slow part, such as a NIC that is worse than the rest of its host. */
static inline tb_status tb_diagnose_nested(const struct tb_evidence *evidence,
                                           struct tb_explanation *slow, const double *scores,
                                           struct tb_findings *findings, struct tb_error *err)
{
    double *inner_scores = NULL;
    struct tb_blame inner;
    tb_status status;
    int num_clear = 0;

    for (int bad = 0; bad < slow->blame.num_bad; bad++)
        slow->marks[slow->blame.bad[bad].sample] =
            (uint8_t)tb_mark_beyond_causes(evidence, &slow->blame, scores, bad);
    memset(&inner, 0, sizeof inner);
    status = tb_blame_find(evidence->cluster, evidence->samples, slow->marks, &inner, err);
    for (int i = 0; i < inner.num_causes; i++)
        num_clear += inner.causes[i].num_rivals == 0 && !inner.causes[i].is_one_pair;
    /* Doubtful causes here would only cloud a finding that already stands. */
    if (status == TB_OK && num_clear == inner.num_causes)
        status =
            tb_diagnose_causes(evidence, TB_SYMPTOM_SLOW, &inner, &inner_scores, findings, err);
    free(inner_scores);
    tb_blame_release(&inner);
    return status;
}

/** One low figure among several may be noise or a collision. Any other symptom is real at once. */
static inline bool tb_stray_is_confirmed(enum tb_symptom symptom, const struct tb_stray *stray)
{
    return symptom != TB_SYMPTOM_SLOW || 2 * stray->num_bad > stray->num_samples;
}

static inline void tb_cite_stray(const struct tb_evidence *evidence, enum tb_symptom symptom,
                                 const struct tb_stray *stray, struct tb_finding *finding)
{
    const struct tb_cluster *cluster = evidence->cluster;
    struct tb_sample worst = {stray->probe, (float)stray->worst_gb_per_sec, 0, false};

    tb_finding_cite(finding, "%d of %d transfers from %s to %s %s.", stray->num_bad,
                    stray->num_samples,
                    tb_part_name_of(cluster, tb_part_of(TB_PART_NIC, stray->probe.src)).text,
                    tb_part_name_of(cluster, tb_part_of(TB_PART_NIC, stray->probe.dst)).text,
                    tb_charge_of(symptom)->predicate);
    if (symptom == TB_SYMPTOM_SLOW)
        tb_cite_score(evidence, stray->probe,
                      tb_sample_score(cluster, &evidence->yardstick, &worst), finding);
}

/** One finding for all the strays at a NIC. */
static inline tb_status tb_diagnose_recurring_nic(const struct tb_evidence *evidence,
                                                  struct tb_explanation *explanation, int nic,
                                                  int num_pairs, struct tb_findings *findings,
                                                  struct tb_error *err)
{
    enum tb_symptom symptom = explanation->symptom;
    struct tb_finding finding =
        tb_charge_part(evidence->cluster, symptom, tb_part_of(TB_PART_NIC, nic));
    int direction = TB_DIRECTION_NONE;

    tb_finding_cite(
        &finding, "The fault comes and goes, and struck %d of its pairs. For example:", num_pairs);
    for (int i = 0; i < explanation->strays.count; i++) {
        struct tb_stray *stray = &explanation->strays.items[i];

        if (stray->probe.src != nic && stray->probe.dst != nic)
            continue;
        if (direction == TB_DIRECTION_NONE)
            tb_cite_stray(evidence, symptom, stray, &finding);
        direction |= stray->probe.src == nic ? TB_DIRECTION_TX : TB_DIRECTION_RX;
        stray->is_filed = true;
    }
    tb_finding_set_part(
        evidence->cluster,
        tb_part_of((enum tb_part_kind)(TB_PART_NIC_TX + direction - TB_DIRECTION_TX), nic),
        &finding);
    return tb_charge_file(evidence->cluster, symptom, &finding, findings, err);
}

static inline tb_status tb_diagnose_recurring(const struct tb_evidence *evidence,
                                              struct tb_explanation *explanation,
                                              struct tb_findings *findings, struct tb_error *err)
{
    int num_nics = tb_cluster_num_nics(evidence->cluster);
    struct tb_recurrence *nics =
        (struct tb_recurrence *)tb_array_new((size_t)num_nics, sizeof *nics);
    tb_status status = TB_OK;

    if (nics == NULL)
        return tb_error_no_memory(err);
    tb_recurrence_find(evidence, explanation, nics);
    for (int nic = 0; nic < num_nics && status == TB_OK; nic++) {
        if (nics[nic].stands_out)
            status = tb_diagnose_recurring_nic(evidence, explanation, nic, nics[nic].num_pairs,
                                               findings, err);
    }
    free(nics);
    return status;
}

static inline tb_status tb_diagnose_stray(const struct tb_evidence *evidence,
                                          enum tb_symptom symptom, struct tb_stray *stray,
                                          struct tb_findings *findings, struct tb_error *err)
{
    const struct tb_cluster *cluster = evidence->cluster;
    struct tb_finding finding = tb_charge_part(cluster, symptom, tb_part_of(TB_PART_FABRIC, 0));

    tb_finding_set_pair(cluster, stray->probe, &finding);
    tb_cite_stray(evidence, symptom, stray, &finding);
    stray->is_filed = true;
    return tb_charge_file(cluster, symptom, &finding, findings, err);
}

static inline bool tb_stray_has_known_cause(const struct tb_cluster *cluster,
                                            enum tb_symptom symptom, const struct tb_stray *stray,
                                            const struct tb_findings *findings)
{
    struct tb_finding own = tb_charge_part(cluster, symptom, tb_part_of(TB_PART_FABRIC, 0));

    tb_finding_set_pair(cluster, stray->probe, &own);
    for (int i = 0; i < findings->count; i++) {
        if (tb_findings_share_fault(cluster, &findings->items[i], &own))
            return true;
    }
    return false;
}

/** One finding for all the confirmed strays, or for all that were clearly slow only once. */
static inline tb_status tb_diagnose_scattered(const struct tb_evidence *evidence,
                                              const struct tb_explanation *explanation,
                                              bool confirmed, struct tb_findings *findings,
                                              struct tb_error *err)
{
    enum tb_symptom symptom = explanation->symptom;
    struct tb_finding finding =
        tb_charge_part(evidence->cluster, symptom, tb_part_of(TB_PART_FABRIC, 0));
    const struct tb_stray *worst = NULL;
    int count = 0;

    for (int i = 0; i < explanation->strays.count; i++) {
        const struct tb_stray *stray = &explanation->strays.items[i];
        struct tb_sample low = {stray->probe, (float)stray->worst_gb_per_sec, 0, false};
        bool is_noise = tb_sample_score(evidence->cluster, &evidence->yardstick, &low) >
                        TB_PEER_RATIO * evidence->yardstick.slow_score;

        if (stray->is_filed || tb_stray_is_confirmed(symptom, stray) != confirmed ||
            (!confirmed &&
             (is_noise || tb_stray_has_known_cause(evidence->cluster, symptom, stray, findings))))
            continue;
        if (count++ == 0 || stray->worst_gb_per_sec < worst->worst_gb_per_sec)
            worst = stray;
    }
    if (worst == NULL)
        return TB_OK;
    if (!confirmed)
        finding.severity = count > TB_MAX_HARMLESS_DIPS ? TB_SEVERITY_WARN : TB_SEVERITY_INFO;
    tb_finding_cite(&finding,
                    confirmed
                        ? "%d pairs are affected, and no one part accounts for them. For example:"
                        : "%d pair(s) dipped under load and passed when retested, as when "
                          "flows collide on a link. The worst:",
                    count);
    tb_cite_stray(evidence, symptom, worst, &finding);
    return tb_charge_file(evidence->cluster, symptom, &finding, findings, err);
}

/** Failures that pass on another try, in several pairs: each queue pair may take another route. */
static inline bool tb_strays_wander(const struct tb_explanation *explanation)
{
    const struct tb_stray *first = NULL;
    bool are_several = false, has_recovered = false;

    for (int i = 0; i < explanation->strays.count; i++) {
        const struct tb_stray *stray = &explanation->strays.items[i];

        if (stray->is_filed)
            continue;
        first = first != NULL ? first : stray;
        are_several |= tb_probe_pair_key(stray->probe) != tb_probe_pair_key(first->probe);
        has_recovered |= stray->num_bad < stray->num_samples;
    }
    return explanation->symptom < TB_SYMPTOM_RESENDS && are_several && has_recovered;
}

static inline tb_status tb_diagnose_strays(const struct tb_evidence *evidence,
                                           struct tb_explanation *explanation,
                                           struct tb_findings *findings, struct tb_error *err)
{
    enum tb_symptom symptom = explanation->symptom;
    struct tb_stray *strays = explanation->strays.items;
    int num_left = 0;

    if (symptom < TB_SYMPTOM_SLOW && explanation->strays.count > 0)
        TB_TRY(tb_diagnose_recurring(evidence, explanation, findings, err));
    for (int i = 0; i < explanation->strays.count; i++) {
        if (strays[i].is_filed || !tb_stray_is_confirmed(symptom, &strays[i]))
            continue;
        if (tb_stray_has_known_cause(evidence->cluster, symptom, &strays[i], findings))
            TB_TRY(tb_diagnose_stray(evidence, symptom, &strays[i], findings, err));
        else
            num_left++;
    }
    TB_TRY(tb_diagnose_scattered(evidence, explanation, false, findings, err));
    if (num_left > TB_MAX_STRAYS || tb_strays_wander(explanation))
        return tb_diagnose_scattered(evidence, explanation, true, findings, err);
    for (int i = 0; i < explanation->strays.count; i++) {
        if (!strays[i].is_filed && tb_stray_is_confirmed(symptom, &strays[i]))
            TB_TRY(tb_diagnose_stray(evidence, symptom, &strays[i], findings, err));
    }
    return TB_OK;
}

static inline tb_status tb_diagnose_symptom(const struct tb_evidence *evidence,
                                            enum tb_symptom symptom, struct tb_findings *findings,
                                            struct tb_error *err)
{
    struct tb_explanation explanation;
    double *scores = NULL;
    tb_status status = tb_explain(evidence, symptom, &explanation, err);

    if (status == TB_OK)
        status = tb_diagnose_causes(evidence, symptom, &explanation.blame, &scores, findings, err);
    if (status == TB_OK)
        status = tb_diagnose_strays(evidence, &explanation, findings, err);
    if (status == TB_OK && symptom == TB_SYMPTOM_SLOW && explanation.blame.num_causes > 0)
        status = tb_diagnose_nested(evidence, &explanation, scores, findings, err);
    free(scores);
    tb_explanation_release(&explanation);
    return status;
}

/** Whether a lossy or misconfigured part, as one of two hosts, was on the way of every figure. */
static inline bool tb_finding_explains_all(const struct tb_evidence *evidence,
                                           const struct tb_finding *finding)
{
    if (finding->subject == TB_SUBJECT_FABRIC ||
        !(tb_finding_is(finding, "errors") ||
          (tb_finding_is(finding, "config") && finding->severity == TB_SEVERITY_FAIL)))
        return false;
    for (int i = 0; i < evidence->samples->count; i++) {
        const struct tb_sample *sample = &evidence->samples->items[i];

        if (sample->outcome == TB_OUTCOME_MEASURED &&
            !tb_finding_covers(evidence->cluster, finding, sample->probe))
            return false;
    }
    return true;
}

static inline tb_status tb_diagnose_slow_fabric(const struct tb_evidence *evidence,
                                                struct tb_findings *findings, struct tb_error *err)
{
    const struct tb_cluster *cluster = evidence->cluster;
    struct tb_cause cause;
    struct tb_finding finding;

    memset(&cause, 0, sizeof cause);
    cause.part = tb_part_of(TB_PART_FABRIC, 0);
    finding = tb_charge_part(cluster, TB_SYMPTOM_SLOW, cause.part);
    tb_finding_cite(&finding, "Even the better pairs stay below %.0f%% of the line's ceiling.",
                    100 * evidence->yardstick.min_ratio);
    tb_cite_score(evidence, evidence->samples->items[0].probe, evidence->yardstick.usual_score,
                  &finding);
    for (int i = 0; i < findings->count; i++) {
        if (tb_finding_explains_all(evidence, &findings->items[i])) {
            tb_finding_absorb(&findings->items[i], &finding);
            return TB_OK;
        }
    }
    if (cluster->num_ranks == 2) {
        cause.rivals[cause.num_rivals++] = tb_part_of(TB_PART_HOST, 0);
        cause.rivals[cause.num_rivals++] = tb_part_of(TB_PART_HOST, 1);
        tb_finding_leave_open(cluster, &cause, &finding);
    }
    tb_cite_host_memory(evidence, TB_SYMPTOM_SLOW, cause.part, &finding);
    return tb_charge_file(cluster, TB_SYMPTOM_SLOW, &finding, findings, err);
}

/** A usable NIC without a sample in each direction has not passed. */
static inline tb_status tb_diagnose_untested(const struct tb_evidence *evidence,
                                             struct tb_findings *findings, struct tb_error *err)
{
    const struct tb_cluster *cluster = evidence->cluster;
    int num_nics = tb_cluster_num_nics(cluster), num_untested = 0, first = -1;
    uint8_t *tested = (uint8_t *)tb_array_new((size_t)num_nics, 1);
    struct tb_finding finding;

    if (tested == NULL)
        return tb_error_no_memory(err);
    for (int i = 0; i < evidence->samples->count; i++) {
        tested[evidence->samples->items[i].probe.src] |= TB_DIRECTION_TX;
        tested[evidence->samples->items[i].probe.dst] |= TB_DIRECTION_RX;
    }
    for (int nic = 0; nic < num_nics; nic++) {
        if (cluster->nics[nic].is_usable && tested[nic] != TB_DIRECTION_BOTH && num_untested++ == 0)
            first = nic;
    }
    free(tested);
    if (first < 0)
        return TB_OK;
    finding = tb_finding_new(cluster, TB_SEVERITY_WARN, "untested", tb_part_of(TB_PART_FABRIC, 0));
    tb_finding_cite(&finding, "%d NIC(s) were not measured in both directions, such as %s.",
                    num_untested, tb_part_name_of(cluster, tb_part_of(TB_PART_NIC, first)).text);
    tb_finding_advise(&finding, "Run to the end, with a working partner for each on another rank.");
    return tb_findings_add(cluster, findings, &finding, err);
}

/** Adds to @p findings, which may already hold those of the preflight and the counters. */
static inline tb_status tb_diagnose(const struct tb_evidence *evidence,
                                    struct tb_findings *findings, struct tb_error *err)
{
    for (int symptom = TB_FIRST_SYMPTOM; symptom < TB_SYMPTOM_END; symptom++)
        TB_TRY(tb_diagnose_symptom(evidence, (enum tb_symptom)symptom, findings, err));
    if (evidence->yardstick.is_slow_everywhere)
        TB_TRY(tb_diagnose_slow_fabric(evidence, findings, err));
    return tb_diagnose_untested(evidence, findings, err);
}

#endif
