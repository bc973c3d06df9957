#include "presets/checks/health_limits.h"

#include "options/option_table.h"
#include "presets/common/rows.h"
#include "text_file.h"

#include <ctype.h>
#include <libgen.h>
#include <strings.h>
#include <unistd.h>

#define SHIPPED_FILE "share/transferbench/healthcheck.limits"
#define SPACES       " \t"

const char *const tb_health_kind_names[TB_NUM_HEALTH_KINDS] = {"read", "write", "copy",  "add",
                                                               "h2d",  "d2h",   "bidir", "a2a"};

struct section {
    const char *arch;
    int num_cus, num_gpus;
    double percent;
};

struct reader {
    const RankTopology *host;
    struct tb_health_limits *limits;
    bool in_section, is_keeping;
};

static const struct tb_option section_keys[] = {
    {"arch", TB_OPT_TEXT(struct section, arch)},
    {"cus", TB_OPT_INT(struct section, num_cus), .min = 1},
    {"count", TB_OPT_INT(struct section, num_gpus), .min = 1},
    {"percent", TB_OPT_DECIMAL(struct section, percent), .fallback = "100", .max = 100},
    {0},
};

#define CHECK(kind, member) kind(struct tb_health_check, member)

static const struct tb_option check_keys[] = {
    {"limit", CHECK(TB_OPT_DECIMAL, limit_gb_per_sec)},
    {"size", CHECK(TB_OPT_SIZE, num_bytes), .min = 4, .multiple_of = 4},
    {"blocks", CHECK(TB_OPT_INT, num_blocks), .max = TB_MAX_SUBEXECS},
    {"memory", CHECK(TB_OPT_INT, mem_type), .max = TB_MAX_GPU_MEM_NUMBER},
    {"threads", CHECK(TB_OPT_INT, config.gfx.blockSize), .max = TB_MAX_BLOCK_SIZE,
     .multiple_of = 64},
    {"unroll", CHECK(TB_OPT_INT, config.gfx.unrollFactor),
     TB_OPT_ONLY(1, 2, 3, 4, 5, 6, 7, 8, 16, 32)},
    {"temporal", CHECK(TB_OPT_INT, config.gfx.temporalMode), .max = 3},
    {"hsa", CHECK(TB_OPT_FLAG, config.dma.useHsaCopy)},
    {"warmups", CHECK(TB_OPT_INT, config.general.numWarmups)},
    {"iterations", CHECK(TB_OPT_INT, config.general.numIterations), .min = 1},
    {0},
};

tb_status tb_health_limits_locate(char path[PATH_MAX], struct tb_error *err)
{
    static const char *const places[] = {"", "../"}; /* a build tree, an installed program */
    char program[PATH_MAX];
    const char *directory = realpath("/proc/self/exe", program) != NULL ? dirname(program) : ".";

    for (size_t i = 0; i < TB_COUNT(places); i++) {
        snprintf(path, PATH_MAX, "%s/%s" SHIPPED_FILE, directory, places[i]);
        if (access(path, F_OK) == 0)
            return TB_OK;
    }
    return tb_error_set(
        err, TB_ERR_UNSUPPORTED,
        SHIPPED_FILE " is not installed with %s; set HEALTHCHECK_LIMITS to its path", directory);
}

/** Reads the rest of a line as `key=value` words, with any spaces round the sign. */
static tb_status read_keys(char *text, struct tb_option_table table, struct tb_error *err)
{
    TB_TRY(tb_options_apply_fallbacks(table, err));
    for (char *key; (key = strtok_r(NULL, SPACES "=", &text)) != NULL;) {
        const char *value = strtok_r(NULL, SPACES "=", &text);
        struct tb_option_walk walk;

        if (!tb_options_find(table, key, &walk))
            return tb_error_set(err, TB_ERR_INVALID, "there is no key '%.40s' on this kind of line",
                                key);
        if (value == NULL)
            return tb_error_set(err, TB_ERR_INVALID, "%s has no value", key);
        TB_TRY(walk.option->type->parse(walk.option, value, walk.value, err));
    }
    return TB_OK;
}

static bool section_fits(const struct section *section, const RankTopology *host)
{
    bool fits = host->numGpus == section->num_gpus;

    for (int gpu = 0; gpu < host->numGpus; gpu++)
        fits &= strcasecmp(host->gpus[gpu].arch, section->arch) == 0 &&
                host->gpus[gpu].numCus == section->num_cus;
    return fits;
}

static tb_status read_section(struct reader *reader, char *keys, struct tb_error *err)
{
    struct section section = {0};

    TB_TRY(read_keys(keys, (struct tb_option_table){section_keys, &section}, err));
    if (section.arch == NULL || section.num_cus == 0 || section.num_gpus == 0)
        return tb_error_set(err, TB_ERR_INVALID, "a gpu line needs arch, cus and count");
    reader->in_section = true;
    reader->is_keeping = reader->limits->num_checks == 0 && section_fits(&section, reader->host);
    if (reader->is_keeping)
        reader->limits->percent = section.percent;
    return TB_OK;
}

static tb_status read_check(struct reader *reader, enum tb_health_kind kind, char *keys,
                            struct tb_error *err)
{
    struct tb_health_check check = {.kind = kind, .config = tb_config_defaults()};
    struct tb_health_limits *limits = reader->limits;

    if (!reader->in_section)
        return tb_error_set(err, TB_ERR_INVALID, "a check must follow a gpu line");
    TB_TRY(read_keys(keys, (struct tb_option_table){check_keys, &check}, err));
    if (check.limit_gb_per_sec == 0 || check.num_bytes == 0)
        return tb_error_set(err, TB_ERR_INVALID, "a check needs limit and size");
    if (reader->is_keeping && limits->num_checks == TB_MAX_HEALTH_CHECKS)
        return tb_error_set(err, TB_ERR_INVALID, "a GPU has at most %d checks",
                            TB_MAX_HEALTH_CHECKS);
    if (reader->is_keeping)
        limits->checks[limits->num_checks++] = check;
    return TB_OK;
}

static tb_status read_line(struct reader *reader, char *line, struct tb_error *err)
{
    char *keys, *word;

    line[strcspn(line, "#")] = '\0';
    for (char *letter = line; *letter != '\0'; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    word = strtok_r(line, SPACES, &keys);
    if (word == NULL)
        return TB_OK;
    if (strcmp(word, "gpu") == 0)
        return read_section(reader, keys, err);
    for (int kind = 0; kind < TB_NUM_HEALTH_KINDS; kind++) {
        if (strcmp(word, tb_health_kind_names[kind]) == 0)
            return read_check(reader, kind, keys, err);
    }
    return tb_error_set(err, TB_ERR_INVALID,
                        "a line begins with gpu, read, write, copy, add, h2d, d2h, bidir or a2a "
                        "(got %.40s)",
                        word);
}

tb_status tb_health_limits_read(const char *path, const RankTopology *host,
                                struct tb_health_limits *limits, struct tb_error *err)
{
    struct reader reader = {.host = host, .limits = limits};
    struct tb_text_file file = {0};
    tb_status status = tb_text_file_read(&file, path, err);

    for (char *line; status == TB_OK && (line = tb_text_file_next_line(&file)) != NULL;) {
        status = read_line(&reader, line, err);
        if (status != TB_OK)
            tb_error_locate(err, "%s:%d", path, file.line_number);
    }
    tb_text_file_release(&file);
    if (status == TB_OK && !reader.in_section)
        return tb_error_set(err, TB_ERR_INVALID, "%s has no gpu line", path);
    return status;
}
