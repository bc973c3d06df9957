#include "program.h"

#include "commands/commands.h"
#include "launcher.h"
#include "options/advice.h"
#include "output/listing.h"
#include "process.h"
#include "session_state.h"
#include "topology_listing.h"
#include "version.h"

#include <errno.h>

/* How long a rank that cannot run waits for the others, only to tell them so. */
#define FAREWELL_SEC 10
/* Beyond this, sending every figure to every rank costs more than their tables are worth. */
#define MAX_RANKS_WITH_FIGURES 32

struct program {
    const struct tb_preset *preset;
    struct tb_session session;
    struct tb_session_state state;
    struct tb_option_table common, own;
    time_t started;
    bool ranks_known;    /* the variables that say how ranks meet are sound */
    bool settings_known; /* and so are all the others */
    bool preset_at_work; /* a failure now is the preset's, not that of the input */
};

/** Shows a fault and goes on, so that one run names every bad variable. */
static void note(struct program *program, tb_status status, const struct tb_error *fault,
                 struct tb_error *err)
{
    if (status != TB_OK) {
        tb_session_error(&program->session, fault);
        *err = *fault;
    }
}

static void read_table(struct program *program, struct tb_option_table table, struct tb_error *err)
{
    struct tb_error fault;

    note(program, tb_options_apply_fallbacks(table, &fault), &fault, err);
    for (struct tb_option_walk walk = tb_options_walk(table); tb_options_next(&walk);) {
        const char *text = tb_option_text(walk.option->env);

        if (text != NULL)
            note(program, walk.option->type->parse(walk.option, text, walk.value, &fault), &fault,
                 err);
    }
}

static tb_status apply_preset_defaults(struct program *program, struct tb_error *err)
{
    const struct tb_preset_default *item = program->preset->defaults;

    for (struct tb_option_walk walk; item != NULL && item->env != NULL; item++) {
        if (!tb_options_find(program->common, item->env, &walk))
            return tb_error_set(err, TB_ERR_INVALID, "%s is not a common variable", item->env);
        TB_TRY(walk.option->type->parse(walk.option, item->text, walk.value, err));
    }
    return TB_OK;
}

static tb_status read_size(struct program *program, struct tb_error *err)
{
    static const struct tb_option size = {"SIZE", &tb_size_type, .multiple_of = 4};
    const struct tb_preset *preset = program->preset;
    struct tb_session *session = &program->session;
    size_t num_bytes;

    session->num_bytes = preset->default_bytes != 0 ? preset->default_bytes : TB_DEFAULT_BYTES;
    if (session->argc < 2 || (preset->flags & TB_PRESET_OWN_ARGUMENTS))
        return TB_OK;
    TB_TRY(size.type->parse(&size, session->argv[1], &num_bytes, err));
    session->size_given = num_bytes != 0 || (preset->flags & TB_PRESET_SWEEPS_SIZE);
    if (session->size_given)
        session->num_bytes = num_bytes;
    return TB_OK;
}

static void choose_who_prints(struct program *program)
{
    struct tb_settings *settings = &program->state.settings;
    const RankOptions *ranks = &settings->context.ranks;
    bool to_all = ranks->commType != COMM_MPI && ranks->numRanks <= MAX_RANKS_WITH_FIGURES;

    program->session.comm = ranks->commType;
    settings->config.general.resultsOnAllRanks = to_all;
    program->session.has_figures = to_all || ranks->rank == 0;
    tb_console_mute(ranks->rank > 0 &&
                    (ranks->commType == COMM_MPI || settings->client.single_log));
}

/** Shows every fault; @p err gets the last. */
static tb_status read_input(struct program *program, struct tb_error *err)
{
    struct tb_settings *settings = &program->state.settings;
    const struct tb_client_options *client = &settings->client;
    struct tb_error fault;

    err->status = TB_OK;
    read_table(program, (struct tb_option_table){tb_rank_options, settings}, err);
    if (err->status == TB_OK)
        note(program,
             tb_launcher_resolve(tb_option_text("TB_COMM"), &settings->context.ranks, &fault),
             &fault, err);
    program->ranks_known = err->status == TB_OK;
    note(program, apply_preset_defaults(program, &fault), &fault, err);
    read_table(program, (struct tb_option_table){tb_run_options, settings}, err);
    read_table(program, program->own, err);
    if (err->status == TB_OK)
        note(program, tb_settings_complete(settings, &fault), &fault, err);
    program->settings_known = err->status == TB_OK;
    note(program, read_size(program, &fault), &fault, err);
    program->session.table_style = client->csv            ? TB_TABLE_CSV
                                   : client->show_borders ? TB_TABLE_BORDERS
                                                          : TB_TABLE_PLAIN;
    choose_who_prints(program);
    return err->status;
}

static void log_line(void *session, LogLevel level, const char *line)
{
    if (level == LOG_LEVEL_WARN)
        tb_session_warn(session, "%s", line);
    else
        tb_print_message(level == LOG_LEVEL_PROMPT ? "" : "[INFO] ", line, false);
}

static tb_status open_context(struct program *program, bool only_to_leave, struct tb_error *err)
{
    struct tb_session *session = &program->session;
    RankOptions *ranks = &program->state.settings.context.ranks;
    ContextOptions options = program->state.settings.context;

    options.hooks.user = session;
    options.hooks.log = log_line;
    options.hooks.userIsReady = tb_process_user_is_ready;
    options.hooks.stopRequested = &tb_stop_signal;
    if (only_to_leave)
        options.ranks.timeoutSec = TB_MIN(options.ranks.timeoutSec, FAREWELL_SEC);
    TB_TRY(tb_context_open(&options, &session->context, err));
    session->topology = tb_context_topology(session->context);
    ranks->rank = session->topology->rank;
    ranks->numRanks = session->topology->numRanks;
    choose_who_prints(program);
    return TB_OK;
}

static tb_status open_result_file(struct program *program, struct tb_error *err)
{
    const struct tb_settings *settings = &program->state.settings;
    const char *path = settings->client.json_path;

    if (path == NULL || settings->context.ranks.rank > 0 ||
        tb_result_file_open(&program->state.result_file, path, err) == TB_OK)
        return TB_OK;
    tb_error_locate(err, "OUTPUT_JSON");
    return err->status;
}

/** Reads the input and meets the other ranks. Succeeds only if every rank's input is sound. */
static tb_status start(struct program *program, struct tb_error *err)
{
    const struct tb_settings *settings = &program->state.settings;
    bool is_sound = read_input(program, err) == TB_OK;
    bool has_company = program->ranks_known && settings->context.ranks.commType != COMM_NONE;
    struct tb_error fault;

    if (is_sound && settings->client.pause)
        tb_process_wait_for_debugger();
    if (!(program->preset->flags & TB_PRESET_STANDALONE) && (is_sound || has_company)) {
        tb_status status = open_context(program, !is_sound, &fault);

        note(program, is_sound ? status : TB_OK, &fault, err);
    }
    note(program, open_result_file(program, &fault), &fault, err);
    return tb_session_agree(&program->session, err->status, err);
}

static void warn_of_unused_arguments(struct program *program)
{
    struct tb_session *session = &program->session;
    unsigned flags = program->preset->flags;

    if (flags & TB_PRESET_OWN_ARGUMENTS)
        return;
    if (session->argc > 1 && !session->size_given)
        tb_session_warn(session, "%s does not sweep over sizes, so SIZE 0 means its default",
                        program->preset->name);
    if (session->argc > 2 && !(flags & TB_PRESET_MORE_WORDS))
        tb_session_warn(session, "the arguments after SIZE have no effect, from '%s' on",
                        session->argv[2]);
}

static tb_status open_dump_file(struct program *program, struct tb_error *err)
{
    const struct tb_settings *settings = &program->state.settings;
    const char *path = settings->client.dump_path;

    if (path == NULL || program->session.context == NULL || settings->context.ranks.rank > 0)
        return TB_OK;
    program->state.dump_stream = fopen(path, "we");
    if (program->state.dump_stream == NULL)
        return tb_error_set(err, TB_ERR_INVALID, "TB_DUMP_CFG_FILE: cannot write %s: %s", path,
                            strerror(errno));
    return TB_OK;
}

static tb_status configure(struct program *program, struct tb_error *err)
{
    const struct tb_preset *preset = program->preset;
    struct tb_session *session = &program->session;

    if (session->topology != NULL) {
        if ((preset->flags & TB_PRESET_SINGLE_RANK) && session->topology->numRanks > 1)
            return tb_error_set(err, TB_ERR_UNSUPPORTED, "%s runs on a single rank, not on %d",
                                preset->name, session->topology->numRanks);
        TB_TRY(tb_options_detect(program->own, session->topology, err));
    }
    return preset->configure != NULL ? preset->configure(session, program->own.values, err) : TB_OK;
}

static tb_status compare_ranks(struct program *program, struct tb_error *err)
{
    struct tb_session *session = &program->session;

    if (session->topology == NULL || session->topology->numRanks == 1)
        return TB_OK;
    tb_session_require_same(session, "The command", program->preset->name);
    json_object_set_new(program->state.terms, "SIZE", json_integer((json_int_t)session->num_bytes));
    tb_options_to_terms(program->common, program->state.terms);
    tb_options_to_terms(program->own, program->state.terms);
    return tb_session_compare_terms(session, err);
}

static void introduce(struct program *program)
{
    const struct tb_settings *settings = &program->state.settings;

    if ((program->preset->flags & TB_PRESET_STANDALONE) ||
        (program->preset == &tb_topology_command && settings->client.csv))
        return;
    tb_print_banner(settings->context.ranks.commType);
    tb_advise_on_variables(&program->session, program->preset);
    warn_of_unused_arguments(program);
}

static void list_variables(const struct program *program)
{
    const struct tb_client_options *client = program->session.client;
    const struct tb_preset *preset = program->preset;

    if (client->hide_env || (preset->flags & (TB_PRESET_STANDALONE | TB_PRESET_NO_LISTING)))
        return;
    tb_print_listing(NULL, program->common, client->csv);
    if (preset->options != NULL)
        tb_print_listing(preset->heading != NULL ? preset->heading : preset->name, program->own,
                         client->csv);
}

static tb_status go(struct program *program, struct tb_error *err)
{
    struct tb_session *session = &program->session;
    tb_status status = start(program, err);

    if (status == TB_OK) {
        introduce(program);
        status = tb_session_agree(session, configure(program, err), err);
        program->preset_at_work = status != TB_OK;
    }
    program->state.listed = program->state.settings;
    TB_TRY(status);
    TB_TRY(compare_ranks(program, err));
    TB_TRY(tb_session_agree(session, open_dump_file(program, err), err));
    list_variables(program);
    if (!session->has_figures) {
        tb_session_info(session, "With more than %d ranks, only rank 0 shows the results",
                        MAX_RANKS_WITH_FIGURES);
        tb_console_mute(true);
    }
    program->preset_at_work = true;
    clock_gettime(CLOCK_MONOTONIC, &program->state.start);
    status = program->preset->run(session, program->own.values, err);
    if (status == TB_ERR_RESOURCE && session->context != NULL)
        tb_ranks_abandon(session->context, err);
    return status;
}

static int exit_status_of(const struct program *program, tb_status status)
{
    if (tb_stop_signal != 0 && (status != TB_OK || program->session.exit_status != 0))
        return 128 + tb_stop_signal;
    if (program->session.exit_status != 0)
        return program->session.exit_status;
    if (status == TB_OK)
        return TB_EXIT_OK;
    if (!program->preset_at_work || status == TB_ERR_RANKS ||
        (program->preset->flags & TB_PRESET_COMMAND))
        return TB_EXIT_ERROR;
    return TB_EXIT_PRESET;
}

static json_t *settings_to_json(struct program *program)
{
    json_t *settings = json_object(), *own = json_object();

    tb_options_to_json((struct tb_option_table){tb_common_options, &program->state.listed}, NULL,
                       settings);
    tb_options_to_json(program->own, NULL, own);
    json_object_set_new(settings, "preset", own);
    return settings;
}

static json_t *command_to_json(const struct program *program)
{
    const struct tb_session *session = &program->session;
    bool has_size = !(program->preset->flags & TB_PRESET_OWN_ARGUMENTS);
    json_t *arguments = json_array();

    for (int i = 0; i < session->argc; i++)
        json_array_append_new(arguments, tb_json_text(session->argv[i]));
    return json_pack("{ss so so}", "name", program->preset->name, "arguments", arguments,
                     "numBytes",
                     has_size ? json_integer((json_int_t)session->num_bytes) : json_null());
}

static json_t *time_to_json(time_t moment)
{
    char text[32];
    struct tm utc;

    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&moment, &utc));
    return json_string(text);
}

static tb_status save_results(struct program *program, tb_status status, int exit_status,
                              struct tb_error *err)
{
    struct tb_session *session = &program->session;

    if (!tb_session_wants_json(session))
        return TB_OK;
    tb_session_set_json(session, "program",
                        json_pack("{ss ss ss}", "name", "TransferBench", "version",
                                  tb_version.number, "commit", tb_version.commit));
    tb_session_set_json(session, "command", command_to_json(program));
    tb_session_set_json(session, "startedAt", time_to_json(program->started));
    tb_session_set_json(session, "endedAt", time_to_json(time(NULL)));
    tb_session_set_json(session, "status", json_string(tb_status_name(status)));
    tb_session_set_json(session, "exitStatus", json_integer(exit_status));
    tb_session_set_json(session, "settings",
                        program->settings_known ? settings_to_json(program) : json_null());
    tb_session_set_json(session, "topology",
                        session->topology != NULL ? tb_topology_json(session->topology)
                                                  : json_null());
    return tb_result_file_commit(&program->state.result_file, err);
}

static int finish(struct program *program, tb_status status, struct tb_error *err)
{
    struct tb_session *session = &program->session;
    int exit_status;

    if (status != TB_OK)
        tb_session_error(session, err);
    exit_status = exit_status_of(program, status);
    if (tb_console_flush(err) != TB_OK) {
        tb_session_error(session, err);
        status = status != TB_OK ? status : err->status;
        exit_status = exit_status != TB_EXIT_OK ? exit_status : TB_EXIT_ERROR;
    }
    if (save_results(program, status, exit_status, err) != TB_OK) {
        tb_session_error(session, err);
        exit_status = exit_status != TB_EXIT_OK ? exit_status : TB_EXIT_ERROR;
    }
    return exit_status;
}

static void program_release(struct program *program)
{
    if (program->preset->release != NULL && program->own.values != NULL)
        program->preset->release(program->own.values);
    free(program->own.values);
    tb_results_release(&program->session.results);
    tb_context_close(program->session.context);
    if (program->state.dump_stream != NULL)
        fclose(program->state.dump_stream);
    tb_result_file_release(&program->state.result_file);
    json_decref(program->state.terms);
    json_decref(program->state.shown_registrations);
}

int tb_program_run(const struct tb_preset *preset, int argc, char **argv)
{
    struct program program = {
        .preset = preset,
        .session = {.config = &program.state.settings.config,
                    .client = &program.state.settings.client,
                    .argc = argc,
                    .argv = argv,
                    .state = &program.state},
        .state = {.message_lock = PTHREAD_MUTEX_INITIALIZER,
                  .terms = json_object(),
                  .shown_registrations = json_object()},
        .common = {tb_common_options, &program.state.settings},
        .own = {preset->options, tb_array_new(preset->settings_bytes, 1)},
        .started = time(NULL),
    };
    struct tb_error err = {0};
    tb_status status;
    int exit_status;

    tb_settings_set_defaults(&program.state.settings);
    clock_gettime(CLOCK_MONOTONIC, &program.state.start);
    status = program.own.values == NULL || program.state.terms == NULL ? tb_error_no_memory(&err)
                                                                       : go(&program, &err);
    exit_status = finish(&program, status, &err);
    program_release(&program);
    return exit_status;
}
