/* Values as docs/json.md spells them. Each returns a new reference, for "o" in json_pack(). */
#ifndef TB_CLIENT_OUTPUT_JSON_H
#define TB_CLIENT_OUTPUT_JSON_H

#include "tb_results.h"

#include <jansson.h>

#define TB_JSON_DIGITS    12
#define TB_JSON_PRECISION JSON_REAL_PRECISION(TB_JSON_DIGITS)

/** Use it for all text from outside: json_string() fails on bytes that are not UTF-8. NULL: null.
 */
json_t *tb_json_text(const char *text);

/** null unless @p known and finite. */
json_t *tb_json_figure(bool known, double value);

/** null for a negative number, which means "none" or "unknown". */
json_t *tb_json_index(int value);

json_t *tb_json_ints(const int *items, int count);

/** null if there is none. */
json_t *tb_json_gid(const GidEntry *gid);

json_t *tb_json_link_layer(LinkLayer layer);
json_t *tb_json_memory(MemDevice mem);

/** null if the ends never met. */
json_t *tb_json_link(const Topology *topology, const NicLink *link);

/** What was asked for. */
json_t *tb_json_transfer(const Transfer *transfer);

json_t *tb_json_executor(ExeDevice exe);
json_t *tb_json_message(const ErrResult *message);

/** For reading: "" unless @p object has text under @p key. */
static inline const char *tb_json_text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text != NULL ? text : "";
}

#endif
