#include "presets/probes/records.h"

tb_status tb_need_counted_iterations(const struct tb_session *session, struct tb_error *err)
{
    int count = session->config->general.numIterations;

    if (count < 1 || count > TB_MAX_PROBE_ITERATIONS)
        return tb_error_set(err, TB_ERR_INVALID,
                            "NUM_ITERATIONS must be in range 1..%d for %s (got %d)",
                            TB_MAX_PROBE_ITERATIONS, session->argv[0], count);
    return TB_OK;
}

tb_status tb_records_add(const struct tb_session *session, struct tb_records *records, int gpu,
                         json_t *fields, tb_status status, struct tb_error *err)
{
    json_t *record;

    if (status == TB_ERR_RANKS || status == TB_ERR_INTERRUPTED) {
        json_decref(fields);
        return status;
    }
    if (records->own == NULL)
        records->own = json_array();
    record = json_pack("{si si so}", "rank", session->topology->rank, "gpu", gpu, "error",
                       tb_json_text(status == TB_OK ? NULL : err->message));
    json_object_update_new(record, fields);
    return json_array_append_new(records->own, record) == 0 ? TB_OK : tb_error_no_memory(err);
}

static tb_status take_parts(struct tb_records *records, const struct tb_bytes *parts, int count,
                            struct tb_error *err)
{
    for (int rank = 0; rank < count; rank++) {
        json_t *list = json_loadb((const char *)parts[rank].data, parts[rank].size, 0, NULL);
        bool is_taken = json_array_extend(records->all, list) == 0;

        json_decref(list);
        if (!is_taken)
            return tb_error_set(err, TB_ERR_RESOURCE, "cannot take in the results of rank %d",
                                rank);
    }
    return TB_OK;
}

tb_status tb_records_gather(struct tb_session *session, struct tb_records *records,
                            struct tb_error *err)
{
    GatherScope scope =
        session->config->general.resultsOnAllRanks ? GATHER_TO_ALL : GATHER_TO_RANK_0;
    char *text = records->own != NULL ? json_dumps(records->own, JSON_COMPACT) : strdup("[]");
    struct tb_bytes *parts = NULL;
    tb_status status;

    if (text == NULL)
        return tb_error_no_memory(err);
    if (records->all == NULL)
        records->all = json_array();
    status = tb_ranks_gather(session->context, scope, text, strlen(text), &parts, err);
    if (status == TB_OK && parts != NULL)
        status = take_parts(records, parts, session->topology->numRanks, err);
    tb_bytes_free_all(parts, session->topology->numRanks);
    json_array_clear(records->own);
    free(text);
    return status;
}

tb_status tb_records_print(const struct tb_session *session, const struct tb_records *records,
                           const struct tb_record_column *columns, struct tb_error *err)
{
    struct tb_table table = {0};
    const json_t *record;
    size_t index;

    for (const struct tb_record_column *column = columns; column->title != NULL; column++) {
        tb_table_bar(&table, table.column);
        tb_table_add(&table, " %s ", column->title);
    }
    json_array_foreach (records->all, index, record) {
        tb_table_end_row(&table);
        for (const struct tb_record_column *column = columns; column->title != NULL; column++) {
            const json_t *value = json_object_get(record, column->key);
            double cell = json_is_number(value) ? json_number_value(value) : TB_CELL_FAILED;

            tb_table_add(&table, " %s ", tb_cell_text(cell, column->decimals).text);
        }
    }
    tb_table_frame(&table);
    tb_table_rule(&table, 1);
    return tb_table_print(&table, session->table_style, err);
}

static bool show_errors(struct tb_session *session, const json_t *records)
{
    json_t *shown = json_object();
    const json_t *record;
    bool has_errors = false;
    size_t index;

    json_array_foreach (records, index, record) {
        const char *cause = json_string_value(json_object_get(record, "error"));
        struct tb_error error = {TB_ERR_DEVICE, ""};
        char place[64];

        snprintf(place, sizeof place, "Rank %lld GPU %lld",
                 json_integer_value(json_object_get(record, "rank")),
                 json_integer_value(json_object_get(record, "gpu")));
        if (cause == NULL || json_object_get(shown, place) != NULL)
            continue;
        json_object_set_new(shown, place, json_true());
        tb_error_format(&error, "%s: %s", place, cause);
        if (!tb_console_is_muted())
            tb_session_error(session, &error);
        has_errors = true;
    }
    json_decref(shown);
    return has_errors;
}

tb_status tb_records_finish(struct tb_session *session, const struct tb_records *records,
                            struct tb_error *err)
{
    unsigned char has_errors = show_errors(session, records->all);
    struct tb_bytes verdict = {0};
    tb_status status = tb_bytes_append(&verdict, &has_errors, 1, err);

    tb_session_set_json(session, "probes", json_incref(records->all));
    if (status == TB_OK)
        status = tb_ranks_broadcast(session->context, &verdict, err);
    if (status == TB_OK && (verdict.size != 1 || verdict.data[0] != 0))
        status = tb_error_reported(err, TB_ERR_DEVICE);
    tb_bytes_release(&verdict);
    return status;
}

void tb_records_release(struct tb_records *records)
{
    json_decref(records->own);
    json_decref(records->all);
    *records = (struct tb_records){0};
}
