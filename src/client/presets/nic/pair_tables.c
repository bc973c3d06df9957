#include "presets/nic/pair_tables.h"

enum {
    HEADER_ROWS = 3,
    LABEL_COLUMNS = 3,
    NUM_RANKED = 10
};

static int compare_pairs(const void *a, const void *b)
{
    const struct tb_pair_result *left = a, *right = b;

    return left->src != right->src ? left->src - right->src : left->dst - right->dst;
}

static void label_nic(struct tb_table *table, const struct tb_roster *roster, int nic)
{
    const char *name = tb_roster_info(roster, nic)->name;
    int row = HEADER_ROWS + nic, column = LABEL_COLUMNS + nic;

    if (roster->ids[nic].index == 0) {
        tb_table_set(table, 0, column, " Rank %02d ", roster->ids[nic].rank);
        tb_table_set(table, row, 0, " Rank %02d ", roster->ids[nic].rank);
        tb_table_bar(table, column);
        tb_table_rule(table, row);
    }
    tb_table_set(table, 1, column, " %s ", name);
    tb_table_set(table, 2, column, " %s ",
                 tb_memory_label(tb_roster_memory(roster, TB_SIDE_DST, nic)).text);
    tb_table_set(table, row, 1, " %s ", name);
    tb_table_set(table, row, 2, " %s ",
                 tb_memory_label(tb_roster_memory(roster, TB_SIDE_SRC, nic)).text);
}

tb_status tb_pairs_print_matrix(struct tb_survey *survey, bool is_read, struct tb_error *err)
{
    const struct tb_pair_result *next = survey->pairs, *end = next + survey->num_pairs;
    const struct tb_roster *roster = &survey->roster;
    struct tb_table table = {0};

    qsort(survey->pairs, survey->num_pairs, sizeof *survey->pairs, compare_pairs);
    tb_table_frame(&table);
    tb_table_rule(&table, 1);
    tb_table_bar(&table, 1);
    tb_table_set(&table, 0, 0, "%s", is_read ? "SRC\\DST+EXE " : "SRC+EXE\\DST ");
    tb_table_set(&table, 1, 1, " NIC Device ");
    tb_table_set(&table, 2, 2, " Mem Device ");
    for (int src = 0; src < roster->num_nics; src++) {
        label_nic(&table, roster, src);
        for (int dst = 0; dst < roster->num_nics; dst++) {
            bool was_run = next < end && next->src == src && next->dst == dst;

            tb_table_set(&table, HEADER_ROWS + src, LABEL_COLUMNS + dst, " %s ",
                         tb_cell_text(was_run ? tb_survey_cell(next++) : TB_CELL_EMPTY, 2).text);
        }
    }
    return tb_table_print(&table, survey->session->table_style, err);
}

static void add_end(struct tb_table *table, const struct tb_roster *roster, enum tb_side side,
                    int nic)
{
    tb_table_add(table, " Rank %02d ", roster->ids[nic].rank);
    tb_table_add(table, " %s ", tb_roster_info(roster, nic)->name);
    tb_table_add(table, " %s ", tb_memory_label(tb_roster_memory(roster, side, nic)).text);
}

/* A framed row of titles, with a bar before every @p columns_per_bar of them. */
static void add_titles(struct tb_table *table, const char *const *titles, int columns_per_bar)
{
    tb_table_frame(table);
    tb_table_rule(table, 1);
    for (int column = 0; titles[column] != NULL; column++) {
        if (column % columns_per_bar == 0)
            tb_table_bar(table, column);
        tb_table_add(table, " %s ", titles[column]);
    }
}

tb_status tb_pairs_print_list(struct tb_survey *survey, struct tb_error *err)
{
    static const char *const titles[] = {"SRC Rank", "SRC NIC", "SRC MEM",   "DST Rank",
                                         "DST NIC",  "DST MEM", "bw (GB/s)", NULL};
    struct tb_table table = {0};

    qsort(survey->pairs, survey->num_pairs, sizeof *survey->pairs, compare_pairs);
    add_titles(&table, titles, 3);
    for (size_t i = 0; i < survey->num_pairs; i++) {
        const struct tb_pair_result *pair = &survey->pairs[i];

        tb_table_end_row(&table);
        if (i > 0 && pair->src != pair[-1].src)
            tb_table_rule(&table, table.row);
        add_end(&table, &survey->roster, TB_SIDE_SRC, pair->src);
        add_end(&table, &survey->roster, TB_SIDE_DST, pair->dst);
        tb_table_add(&table, " %s ", tb_cell_text(tb_survey_cell(pair), 2).text);
    }
    return tb_table_print(&table, survey->session->table_style, err);
}

/* The leading pairs by bandwidth times `sign`, with one spare place for the pair that drops out. */
struct ranking {
    float sign;
    int count;
    struct tb_pair_result pairs[NUM_RANKED + 1];
};

static void rank_pair(struct ranking *ranking, const struct tb_pair_result *pair)
{
    int place = ranking->count;

    for (;
         place > 0 && ranking->sign * (pair->gb_per_sec - ranking->pairs[place - 1].gb_per_sec) > 0;
         place--)
        ranking->pairs[place] = ranking->pairs[place - 1];
    ranking->pairs[place] = *pair;
    ranking->count = TB_MIN(ranking->count + 1, NUM_RANKED);
}

static void add_ranked(struct tb_table *table, const struct tb_roster *roster,
                       const struct tb_pair_result *pair)
{
    tb_table_add(table, " %s ", tb_cell_text(pair->gb_per_sec, 2).text);
    tb_table_add(table, " %s ", tb_roster_label(roster, pair->src).text);
    tb_table_add(table, " %s ", tb_roster_label(roster, pair->dst).text);
}

tb_status tb_pairs_print_ranking(const struct tb_survey *survey, struct tb_error *err)
{
    static const char *const titles[] = {
        "Fastest Bandwidth (GB/s)", "Src", "Dst", "Slowest Bandwidth (GB/s)", "Src", "Dst", NULL};
    struct ranking fastest = {.sign = 1}, slowest = {.sign = -1};
    struct tb_table table = {0};

    for (size_t i = 0; i < survey->num_pairs; i++) {
        if (survey->pairs[i].status == TB_OK) {
            rank_pair(&fastest, &survey->pairs[i]);
            rank_pair(&slowest, &survey->pairs[i]);
        }
    }
    if (fastest.count == 0)
        return TB_OK;
    add_titles(&table, titles, 1);
    for (int place = 0; place < fastest.count; place++) {
        tb_table_end_row(&table);
        add_ranked(&table, &survey->roster, &fastest.pairs[place]);
        add_ranked(&table, &survey->roster, &slowest.pairs[place]);
    }
    tb_print("Summary of top %d fastest/slowest connection\n", NUM_RANKED);
    return tb_table_print(&table, survey->session->table_style, err);
}
