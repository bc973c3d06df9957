#include "presets/common/rows.h"

#include <ctype.h>

static tb_status parse_kinds(const struct tb_option *option, const char *text, void *value,
                             struct tb_error *err)
{
    const char *alphabet = option->choices[0], *accepted = option->choices[1];
    bool seen[UCHAR_MAX + 1] = {false};
    struct tb_kinds *kinds = value;

    kinds->count = 0;
    for (const char *next = text; *next != '\0'; next++) {
        int letter = toupper((unsigned char)*next);
        char expectation[64];

        if (strchr(accepted, letter) == NULL || seen[letter]) {
            snprintf(expectation, sizeof expectation, "letters among %s, each at most once",
                     accepted);
            return tb_option_refuse(option, expectation, text, err);
        }
        seen[letter] = true;
        kinds->items[kinds->count++] = (int)(strchr(alphabet, letter) - alphabet);
    }
    return TB_OK;
}

static json_t *kinds_to_json(const struct tb_option *option, const void *value)
{
    const struct tb_kinds *kinds = value;
    char letters[TB_COUNT(kinds->items)];

    for (int i = 0; i < kinds->count; i++)
        letters[i] = option->choices[0][kinds->items[i]];
    return json_stringn(letters, (size_t)kinds->count);
}

const struct tb_option_type tb_kinds_type = {parse_kinds, kinds_to_json};
