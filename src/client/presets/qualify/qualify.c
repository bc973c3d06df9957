/* Says whether the fabric is fit, and names the bad part. See docs/qualify.md. */
#include "preset.h"
#include "presets/qos/marking.h"
#include "presets/qualify/rounds.h"
#include "presets/qualify/switches.h"
#include "presets/qualify/tables.h"
#include "presets/qualify/verdict.h"
#include "tb_diagnosis.h"
#include "tb_preflight.h"
#include "tb_qualify_schedule.h"
#include "tb_retest.h"
#include "tb_soak.h"

/* Each try at a dead link holds its round up for a timeout. `quick` never makes as many. */
#define TRIES_BEFORE_SITTING_OUT (2 * (TB_QUICK_PAIRINGS + 1))
#define MAX_RECORDED_PROBES      4096
#define PROGRESS_EVERY_SEC       5
#define SOAK_MIN_ROUNDS          64
#define SOAK_MAX_ROUND_SEC       5

enum level {
    LEVEL_QUICK,
    LEVEL_RAIL,
    LEVEL_FULL,
    LEVEL_SOAK
};

static const char *const levels[] = {"quick", "rail", "full", "soak", NULL};
static const enum tb_coverage coverages[] = {TB_COVERAGE_QUICK, TB_COVERAGE_RAIL, TB_COVERAGE_FULL,
                                             TB_COVERAGE_QUICK};
static const char *const scopes[] = {"remote", "rail", NULL};

struct qualify {
    int level;
    int soak_sec;
    double min_ratio;
    int stay_on_rails;
    struct tb_fleet fleet;
    struct tb_verdict verdict;
    struct tb_rounds rounds;

    /* On rank 0 */
    struct tb_switches switches;
    struct tb_probes probes;
    struct tb_probes batch; /* those of `probes` that share no cable or GPU */
    struct tb_samples samples;
    struct tb_soak soak;
    struct tb_evidence evidence;
    int num_retest_rounds;
    long long num_left_out;
    long long num_extra_rounds;
    double last_progress_sec;
};

static const struct tb_option options[] = {
    {"QUALIFY_LEVEL", TB_OPT_CHOICE(struct qualify, level), .choices = levels, .fallback = "quick",
     .help = "quick: a few partners each; rail: like-numbered pairs; full: all pairs; soak"},
    {"QUALIFY_SECONDS", TB_OPT_INT(struct qualify, soak_sec), .fallback = "300", .min = 1,
     .help = "How long a soak lasts"},
    {"QUALIFY_MIN_RATIO", TB_OPT_DECIMAL(struct qualify, min_ratio), .fallback = "0.90", .max = 1,
     .help = "The share of its ceiling below which a pair is slow"},
    {TB_OPT_GROUP(struct qualify, verdict, tb_verdict_options)},
    {"NIC_PAIRS", TB_OPT_CHOICE(struct qualify, stay_on_rails), .choices = scopes,
     .fallback = "remote", .help = "remote: any NICs of two ranks; rail: only like-numbered ones"},
    {"TOPOLOGY_FILE", TB_OPT_TEXT(struct qualify, switches.path), .flags = TB_OPTION_PER_RANK,
     .help = "The switches, in Slurm's or SHARP's format; rank 0 reads it"},
    {TB_OPT_GROUP(struct qualify, fleet, tb_fleet_options)},
    {0},
};

static int num_planned_rounds(const struct qualify *self)
{
    return tb_schedule_num_rounds(&self->fleet.cluster, coverages[self->level]);
}

static tb_status configure(struct tb_session *session, void *settings, struct tb_error *err)
{
    struct qualify *self = settings;
    GeneralOptions *general = &session->config->general;

    TB_TRY(tb_switches_read(&self->switches, session, err));
    TB_TRY(tb_fleet_create(session->topology, &self->fleet, err));
    if (session->topology->numRanks < 2)
        return tb_error_set(err, TB_ERR_UNSUPPORTED,
                            "qualify needs at least two ranks, one on each host; nicp2p measures "
                            "the NICs of a single one");
    if (general->numIterations == 0 || general->numSubIterations == 0)
        return tb_error_set(err, TB_ERR_INVALID,
                            "with NUM_ITERATIONS=0 or NUM_SUBITERATIONS=0 a round never ends; "
                            "QUALIFY_LEVEL=soak gives a long run");
    self->fleet.cluster.stay_on_rails = self->stay_on_rails || self->level == LEVEL_RAIL;
    /* Rounds of some seconds keep the links busy for most of a soak. */
    if (self->level == LEVEL_SOAK && !tb_option_is_set("NUM_ITERATIONS"))
        general->numIterations =
            -TB_MAX(1, TB_MIN(self->soak_sec / SOAK_MIN_ROUNDS, SOAK_MAX_ROUND_SEC));
    self->rounds.records_tests =
        self->level != LEVEL_SOAK &&
        (long long)num_planned_rounds(self) * self->fleet.roster.num_nics / 2 <=
            MAX_RECORDED_PROBES;
    TB_TRY(tb_verdict_open(&self->verdict, session, err));
    return tb_switches_find(&self->switches, session, &self->fleet, err);
}

static tb_status run_planned_round(struct qualify *self, int round, struct tb_error *err)
{
    const struct tb_nic_record *records = self->rounds.records;
    struct tb_probes *probes = &self->probes;
    int num_kept = 0;

    TB_TRY(tb_schedule_round(&self->fleet.cluster, coverages[self->level], round, probes, err));
    for (int i = 0; i < probes->count; i++) {
        struct tb_probe probe = probes->items[i];

        if (TB_MAX(records[probe.src].num_unanswered, records[probe.dst].num_unanswered) <
            TRIES_BEFORE_SITTING_OUT)
            probes->items[num_kept++] = probe;
    }
    self->num_left_out += probes->count - num_kept;
    probes->count = num_kept;
    do {
        TB_TRY(tb_probes_take_batch(&self->fleet.cluster, probes, &self->batch, err));
        TB_TRY(tb_rounds_lead(&self->rounds, &self->batch, &self->samples, err));
        self->num_extra_rounds += probes->count > 0;
    } while (probes->count > 0);
    return TB_OK;
}

static void show_progress(struct qualify *self, long long done, long long total, const char *units)
{
    double now_sec = tb_session_elapsed_sec(self->rounds.session);

    if (done >= total || now_sec - self->last_progress_sec < PROGRESS_EVERY_SEC)
        return;
    self->last_progress_sec = now_sec;
    tb_session_progress(self->rounds.session, done, total, units);
}

static tb_status run_plan(struct qualify *self, struct tb_error *err)
{
    for (int round = 0; round < num_planned_rounds(self); round++) {
        TB_TRY(run_planned_round(self, round, err));
        show_progress(self, round + 1, num_planned_rounds(self), "rounds");
    }
    return TB_OK;
}

/** Goes through the plan at least once, and stops early only if no pair is left to run. */
static tb_status repeat_plan(struct qualify *self, struct tb_error *err)
{
    int num_rounds = num_planned_rounds(self);
    double elapsed_sec = 0;

    TB_TRY(tb_soak_create(&self->fleet.cluster, num_rounds, &self->soak, err));
    for (long long done = 0, num_idle = 0;
         num_idle < num_rounds && (done < num_rounds || elapsed_sec < self->soak_sec); done++) {
        int round = (int)(done % num_rounds);

        TB_TRY(run_planned_round(self, round, err));
        for (int i = 0; i < self->samples.count; i++)
            tb_soak_note(&self->soak, round, &self->samples.items[i]);
        num_idle = self->samples.count == 0 ? num_idle + 1 : 0;
        self->samples.count = 0;
        elapsed_sec = tb_session_elapsed_sec(self->rounds.session);
        show_progress(self, (long long)elapsed_sec, self->soak_sec, "seconds");
    }
    return TB_OK;
}

static tb_status retest(struct qualify *self, struct tb_error *err)
{
    for (; self->num_retest_rounds < TB_MAX_RETEST_ROUNDS; self->num_retest_rounds++) {
        TB_TRY(tb_retest_round(&self->evidence, &self->probes, err));
        if (self->probes.count == 0)
            break;
        TB_TRY(tb_rounds_lead(&self->rounds, &self->probes, &self->samples, err));
    }
    return TB_OK;
}

static tb_status measure(struct qualify *self, struct tb_error *err)
{
    const struct tb_rounds *rounds = &self->rounds;
    tb_status status = self->level == LEVEL_SOAK ? repeat_plan(self, err) : run_plan(self, err);

    TB_TRY(tb_soak_list_samples(&self->soak, &self->samples, err));
    self->evidence = tb_evidence_of(&self->fleet.cluster, &self->samples, self->min_ratio);
    TB_TRY(status);
    if (rounds->num_quotes > 0 && rounds->num_not_started == rounds->num_probes) {
        self->samples.count = 0;
        return tb_error_set(err, TB_ERR_UNSUPPORTED, "no Transfer could start: %.700s",
                            rounds->quotes[0].text);
    }
    TB_TRY(retest(self, err));
    return tb_rounds_dismiss(&self->rounds, err);
}

static void summarise_rates(struct qualify *self)
{
    const struct tb_cluster *cluster = &self->fleet.cluster;
    const struct tb_yardstick *yardstick = &self->evidence.yardstick;
    double lowest = INFINITY, highest = 0;

    for (int nic = 0; nic < tb_cluster_num_nics(cluster); nic++) {
        if (cluster->nics[nic].is_usable) {
            lowest = fmin(lowest, cluster->nics[nic].ceiling_gb_per_sec);
            highest = fmax(highest, cluster->nics[nic].ceiling_gb_per_sec);
        }
    }
    if (yardstick->usual_score <= 0)
        return;
    if (!yardstick->has_ceilings)
        tb_verdict_summarise(
            &self->verdict,
            "The usual pair reached %.4g GB/s; pairs were only compared with each other.",
            yardstick->usual_score);
    else
        tb_verdict_summarise(
            &self->verdict,
            "The usual pair reached %.1f%% of its ceiling (%s%.4g GB/s); the limit is %.4g%%.",
            100 * yardstick->median_score, lowest < highest ? "up to " : "", highest,
            100 * self->min_ratio);
}

static void summarise_switches(struct qualify *self)
{
    const struct tb_cluster *cluster = &self->fleet.cluster;
    const struct tb_error *problem = &self->switches.routes.problem;

    if (cluster->num_cables > 0)
        tb_verdict_summarise(&self->verdict,
                             "Routes between %d leaf switches were traced; %lld more round(s) kept "
                             "transfers off each other's cables.",
                             cluster->num_switches, self->num_extra_rounds);
    else if (cluster->num_switches > 0)
        tb_verdict_summarise(&self->verdict, "The NICs are on %d switch(es).",
                             cluster->num_switches);
    if (problem->status != TB_OK)
        tb_verdict_summarise(&self->verdict, "%s routes are unknown: %s.",
                             cluster->num_cables > 0 ? "Some" : "The", problem->message);
}

static void summarise(struct qualify *self)
{
    const struct tb_rounds *rounds = &self->rounds;
    const struct tb_roster *roster = &self->fleet.roster;
    double elapsed_sec = tb_session_elapsed_sec(rounds->session);
    const struct tb_yardstick *yardstick = &self->evidence.yardstick;
    int num_unwatched = 0, num_sharing = 0;

    tb_verdict_summarise(
        &self->verdict,
        "Level %s: %d ranks, %d NICs, %s memory; %lld rounds and %d of retests in %.1f s.",
        levels[self->level], roster->topology->numRanks, roster->num_nics,
        tb_roster_describe_memory(roster), rounds->num_run - self->num_retest_rounds,
        self->num_retest_rounds, elapsed_sec);
    summarise_rates(self);
    summarise_switches(self);
    for (int nic = 0; nic < roster->num_nics; nic++) {
        if (!self->fleet.nics[nic].is_usable)
            continue;
        num_unwatched +=
            !tb_counts_reach(&rounds->total_counts[nic], TB_SIGNAL_LINK_DOWNS, TB_SIGNAL_RESENT, 0);
        num_sharing += tb_cluster_first_on_gpu(&self->fleet.cluster, nic) != nic;
    }
    if (num_sharing > 0)
        tb_verdict_summarise(&self->verdict,
                             "%d NIC(s) use the same GPU as another, so they took turns.",
                             num_sharing);
    if (num_unwatched > 0)
        tb_verdict_summarise(&self->verdict, "The error counters of %d NIC(s) are unknown.",
                             num_unwatched);
    if (self->num_left_out > 0)
        tb_verdict_summarise(
            &self->verdict,
            "%lld transfers were left out, as a NIC of theirs had stopped answering.",
            self->num_left_out);
    // clang-format off
    tb_session_set_json(rounds->session, "qualify", json_pack("{ss sI si sI sI so so so}",
        "level", levels[self->level],
        "numRounds", (json_int_t)rounds->num_run,
        "numRetestRounds", self->num_retest_rounds,
        "numTransfers", (json_int_t)rounds->num_probes,
        "numLeftOut", (json_int_t)self->num_left_out,
        "elapsedSec", tb_json_figure(true, elapsed_sec),
        "minRatio", tb_json_figure(true, self->min_ratio),
        "usualRatio",
            tb_json_figure(yardstick->has_ceilings && yardstick->median_score > 0, yardstick->median_score)));
    // clang-format on
}

/** What in the run itself may be why everything is slow. */
static void cite_settings(const struct qualify *self, struct tb_finding *finding)
{
    const struct tb_fleet *fleet = &self->fleet;

    if (finding->part.kind != TB_PART_FABRIC || finding->severity != TB_SEVERITY_FAIL ||
        finding->gb_per_sec == 0)
        return;
    tb_finding_cite(finding,
                    "Each transfer had %zu bytes on %d queue pair(s); some NICs need a larger SIZE "
                    "or NUM_QUEUE_PAIRS to fill the line.",
                    self->rounds.session->num_bytes, fleet->num_queue_pairs);
    if (fleet->line_bits_per_sec == 0)
        tb_finding_cite(finding,
                        "If the ports report more than the links can carry, set NIC_LINE_RATE.");
}

/** Pairs that are only compared with each other may all be slow. */
static tb_status check_ceilings(struct qualify *self, struct tb_error *err)
{
    const struct tb_cluster *cluster = &self->fleet.cluster;
    struct tb_finding finding =
        tb_finding_new(cluster, TB_SEVERITY_WARN, "untested", tb_part_of(TB_PART_FABRIC, 0));

    if (self->evidence.yardstick.has_ceilings)
        return TB_OK;
    tb_finding_cite(
        &finding, "A port's rate is unknown, so a fabric that is slow everywhere would not show.");
    tb_finding_advise(&finding, "Give the rate in NIC_LINE_RATE.");
    return tb_findings_add(cluster, &self->verdict.findings, &finding, err);
}

static tb_status judge(struct qualify *self, struct tb_error *err)
{
    struct tb_findings *findings = &self->verdict.findings;

    TB_TRY(tb_rounds_diagnose_ports(&self->rounds, findings, err));
    TB_TRY(tb_diagnose(&self->evidence, findings, err));
    TB_TRY(check_ceilings(self, err));
    TB_TRY(tb_routes_check_uplinks(&self->switches.routes, &self->fleet.cluster, findings, err));
    TB_TRY(tb_diagnose_trends(&self->soak, &self->evidence, findings, err));
    for (int i = 0; i < findings->count; i++) {
        cite_settings(self, &findings->items[i]);
        tb_rounds_cite(&self->rounds, &findings->items[i]);
    }
    summarise(self);
    return tb_tables_write(self->rounds.session, &self->evidence, self->rounds.total_counts, err);
}

/** Judges what was measured, however the measurements ended. */
static tb_status lead(struct qualify *self, struct tb_error *err)
{
    tb_status status = measure(self, err);

    if (self->evidence.cluster != NULL)
        TB_TRY(judge(self, err));
    return status;
}

/** All that comes before the traffic, on every rank. */
static tb_status check_beforehand(struct qualify *self, struct tb_session *session,
                                  struct tb_error *err)
{
    if (session->topology->rank == 0)
        TB_TRY(tb_preflight_check(session->topology, &self->fleet.cluster, &session->config->nic,
                                  &self->verdict.findings, err));
    return tb_marking_check_configured(session, &self->fleet.cluster, &self->verdict, err);
}

static tb_status run(struct tb_session *session, void *settings, struct tb_error *err)
{
    struct qualify *self = settings;
    tb_status status;

    tb_roster_explain_memory(&self->fleet.roster, session);
    if (self->level != LEVEL_SOAK && tb_option_is_set("QUALIFY_SECONDS"))
        tb_session_warn(session, "QUALIFY_SECONDS has no effect without QUALIFY_LEVEL=soak");
    status = check_beforehand(self, session, err);
    if (status == TB_OK)
        status = tb_rounds_begin(&self->rounds, session, &self->fleet, err);
    if (status == TB_OK)
        status =
            session->topology->rank == 0 ? lead(self, err) : tb_rounds_follow(&self->rounds, err);
    return tb_verdict_deliver(&self->verdict, session, &self->fleet.cluster, status, err);
}

static void release(void *settings)
{
    struct qualify *self = settings;

    tb_rounds_release(&self->rounds);
    tb_verdict_release(&self->verdict);
    tb_fleet_release(&self->fleet);
    tb_switches_release(&self->switches);
    free(self->probes.items);
    free(self->batch.items);
    free(self->samples.items);
    free(self->soak.slots);
}

const struct tb_preset tb_qualify_preset = {
    .name = "qualify",
    .description = "Says whether the RDMA fabric is fit, and names the bad NIC, host or rail",
    .details = "Exits with 0 for pass or warn, 3 for fail, and 2 if it could not run.\n",
    .heading = "Qualify Related",
    .options = options,
    .settings_bytes = sizeof(struct qualify),
    .default_bytes = (size_t)32 << 20,
    .flags = TB_PRESET_JUDGES,
    .configure = configure,
    .run = run,
    .release = release,
};
