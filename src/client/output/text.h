/* Keeps names that others chose as plain text. */
#ifndef TB_CLIENT_OUTPUT_TEXT_H
#define TB_CLIENT_OUTPUT_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/**
 * Turns control characters, and bytes that are not UTF-8, into '?'.
 *
 * @param kept control characters to leave alone, such as "\n"
 */
void tb_text_clean(char *text, const char *kept);

/** Terminal columns. @pre the text is clean */
size_t tb_text_width(const char *text);

/** Prints one CSV field, quoted if need be, that no spreadsheet takes for a formula. */
void tb_print_csv_field(const char *text);

#endif
