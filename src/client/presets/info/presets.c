#include "output/listing.h"
#include "presets/info/info.h"

static tb_status run(struct tb_session *session, TB_UNUSED void *settings,
                     TB_UNUSED struct tb_error *err)
{
    tb_print_banner(session->comm);
    tb_print(" %-15s | %s\n", "Preset", "Description");
    tb_print_rule('=', TB_RULE_WIDTH);
    for (const struct tb_preset *preset = NULL; (preset = tb_preset_next(preset)) != NULL;)
        tb_print(" %-15s | %s\n", preset->name, preset->description);
    tb_print_rule('=', TB_RULE_WIDTH);
    return TB_OK;
}

static const struct tb_preset presets_preset = {
    .name = "presets",
    .description = "Lists the presets",
    .arguments = "",
    .flags = TB_INFO_FLAGS,
    .run = run,
};

const struct tb_preset *const tb_info_presets[] = {&tb_envvars_preset, &tb_help_preset,
                                                   &presets_preset, NULL};
