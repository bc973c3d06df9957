/* The syntax of each kind of value. */
#include "options/option.h"

#include "output/json.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <strings.h>

#define PHRASE_BYTES 256

tb_status tb_option_refuse(const struct tb_option *option, const char *expectation,
                           const char *text, struct tb_error *err)
{
    return tb_error_set(err, TB_ERR_INVALID, "%s must be %s (got %.200s%s)", option->env,
                        expectation, text, strlen(text) > 200 ? "..." : "");
}

bool tb_integer_scan(const char **cursor, long long *value)
{
    static const char suffixes[] = "KMG";
    const char *digits = *cursor + (**cursor == '-' || **cursor == '+');
    const char *suffix;
    char *end;

    if (!isdigit((unsigned char)digits[0]))
        return false;
    errno = 0;
    *value = strtoll(*cursor, &end, strncasecmp(digits, "0x", 2) == 0 ? 16 : 10);
    suffix = *end != '\0' ? strchr(suffixes, toupper((unsigned char)*end)) : NULL;
    *cursor = end + (suffix != NULL);
    return errno == 0 &&
           (suffix == NULL ||
            !__builtin_mul_overflow(*value, 1LL << 10 * (suffix - suffixes + 1), value));
}

static long long upper_bound(const struct tb_option *option)
{
    if (option->max != 0)
        return option->max;
    return option->type == &tb_size_type || option->type == &tb_size_list_type
               ? (long long)TB_MAX_TRANSFER_BYTES
               : INT_MAX;
}

static bool is_acceptable(const struct tb_option *option, long long number)
{
    if (option->allowed == NULL)
        return number >= option->min && number <= upper_bound(option) &&
               (option->multiple_of == 0 || number % option->multiple_of == 0);
    for (const int *allowed = option->allowed; *allowed != TB_END_OF_ALLOWED; allowed++) {
        if (*allowed == number)
            return true;
    }
    return false;
}

TB_PRINTF(2, 3) static void extend(char phrase[PHRASE_BYTES], const char *format, ...)
{
    size_t used = strlen(phrase);
    va_list args;

    va_start(args, format);
    vsnprintf(phrase + used, PHRASE_BYTES - used, format, args);
    va_end(args);
}

/** @param kind what is expected, where the text is not even that: "an integer " */
static tb_status refuse_number(const struct tb_option *option, const char *kind, const char *text,
                               struct tb_error *err)
{
    char phrase[PHRASE_BYTES] = "";

    extend(phrase, "%s", kind);
    if (option->allowed != NULL) {
        for (const int *allowed = option->allowed; *allowed != TB_END_OF_ALLOWED; allowed++)
            extend(phrase, allowed == option->allowed ? "among %d" : ", %d", *allowed);
    } else {
        extend(phrase, "in range %lld..%lld", option->min, upper_bound(option));
        if (option->multiple_of != 0)
            extend(phrase, " and divisible by %d", option->multiple_of);
    }
    return tb_option_refuse(option, phrase, text, err);
}

static tb_status parse_number(const struct tb_option *option, const char *text, long long *number,
                              struct tb_error *err)
{
    const char *cursor = text;

    if (!tb_integer_scan(&cursor, number) || *cursor != '\0')
        return refuse_number(option, "an integer ", text, err);
    return is_acceptable(option, *number) ? TB_OK : refuse_number(option, "", text, err);
}

static tb_status parse_int(const struct tb_option *option, const char *text, void *value,
                           struct tb_error *err)
{
    long long number = 0;

    TB_TRY(parse_number(option, text, &number, err));
    *(int *)value = (int)number;
    return TB_OK;
}

static tb_status parse_size(const struct tb_option *option, const char *text, void *value,
                            struct tb_error *err)
{
    long long number = 0;

    TB_TRY(parse_number(option, text, &number, err));
    *(size_t *)value = (size_t)number;
    return TB_OK;
}

static tb_status parse_flag(const struct tb_option *option, const char *text, void *value,
                            struct tb_error *err)
{
    const char *cursor = text;
    long long number;

    if (!tb_integer_scan(&cursor, &number) || *cursor != '\0')
        return tb_option_refuse(option, "0 or 1", text, err);
    *(int *)value = number != 0;
    return TB_OK;
}

static tb_status parse_decimal(const struct tb_option *option, const char *text, void *value,
                               struct tb_error *err)
{
    char phrase[PHRASE_BYTES] = "a number above 0", *end;
    double number = strtod(text, &end);

    if (*end == '\0' && !isspace((unsigned char)text[0]) && isfinite(number) && number > 0 &&
        (option->max == 0 || number <= (double)option->max)) {
        *(double *)value = number;
        return TB_OK;
    }
    if (option->max != 0)
        extend(phrase, " and at most %lld", option->max);
    return tb_option_refuse(option, phrase, text, err);
}

static tb_status parse_choice(const struct tb_option *option, const char *text, void *value,
                              struct tb_error *err)
{
    char phrase[PHRASE_BYTES] = "";

    for (int i = 0; option->choices[i] != NULL; i++) {
        if (strcasecmp(option->choices[i], text) == 0) {
            *(int *)value = i;
            return TB_OK;
        }
        extend(phrase, i == 0 ? "one of %s" : ", %s", option->choices[i]);
    }
    return tb_option_refuse(option, phrase, text, err);
}

static tb_status parse_text(TB_UNUSED const struct tb_option *option, const char *text, void *value,
                            TB_UNUSED struct tb_error *err)
{
    *(const char **)value = text;
    return TB_OK;
}

/** Reads `a` or `a-b`, with any spaces round it. */
static bool scan_range(const char **cursor, long long *first, long long *last)
{
    *cursor += strspn(*cursor, " ");
    if (!tb_integer_scan(cursor, first))
        return false;
    *last = *first;
    if (**cursor == '-') {
        ++*cursor;
        if (!tb_integer_scan(cursor, last) || *last < *first)
            return false;
    }
    *cursor += strspn(*cursor, " ");
    return **cursor == ',' || **cursor == '\0';
}

static tb_status parse_numbers(const struct tb_option *option, const char *text,
                               long long numbers[TB_MAX_LIST_ITEMS], int *count,
                               struct tb_error *err)
{
    static const char kind[] = "a comma-separated list of integers ";
    const char *cursor = text;

    *count = 0;
    do {
        long long first, last;

        if (!scan_range(&cursor, &first, &last))
            return refuse_number(option, kind, text, err);
        for (long long number = first; number <= last; number++) {
            if (!is_acceptable(option, number))
                return refuse_number(option, kind, text, err);
            if (*count == TB_MAX_LIST_ITEMS)
                return tb_error_set(err, TB_ERR_INVALID, "%s takes at most %d items (got %.200s)",
                                    option->env, TB_MAX_LIST_ITEMS, text);
            numbers[(*count)++] = number;
        }
    } while (*cursor++ == ',');
    return TB_OK;
}

static tb_status parse_int_list(const struct tb_option *option, const char *text, void *value,
                                struct tb_error *err)
{
    struct tb_int_list *list = value;
    long long numbers[TB_MAX_LIST_ITEMS];
    int count;

    TB_TRY(parse_numbers(option, text, numbers, &count, err));
    for (list->count = 0; list->count < count; list->count++)
        list->items[list->count] = (int)numbers[list->count];
    return TB_OK;
}

static tb_status parse_size_list(const struct tb_option *option, const char *text, void *value,
                                 struct tb_error *err)
{
    struct tb_size_list *list = value;
    long long numbers[TB_MAX_LIST_ITEMS];
    int count;

    TB_TRY(parse_numbers(option, text, numbers, &count, err));
    for (list->count = 0; list->count < count; list->count++)
        list->items[list->count] = (size_t)numbers[list->count];
    return TB_OK;
}

static json_t *int_to_json(TB_UNUSED const struct tb_option *option, const void *value)
{
    return json_integer(*(const int *)value);
}

static json_t *size_to_json(TB_UNUSED const struct tb_option *option, const void *value)
{
    return json_integer((json_int_t) * (const size_t *)value);
}

static json_t *flag_to_json(TB_UNUSED const struct tb_option *option, const void *value)
{
    return json_boolean(*(const int *)value);
}

static json_t *decimal_to_json(TB_UNUSED const struct tb_option *option, const void *value)
{
    return json_real(*(const double *)value);
}

static json_t *choice_to_json(const struct tb_option *option, const void *value)
{
    return json_string(option->choices[*(const int *)value]);
}

static json_t *text_to_json(TB_UNUSED const struct tb_option *option, const void *value)
{
    return tb_json_text(*(const char *const *)value);
}

static json_t *int_list_to_json(TB_UNUSED const struct tb_option *option, const void *value)
{
    const struct tb_int_list *list = value;

    return tb_json_ints(list->items, list->count);
}

static json_t *size_list_to_json(const struct tb_option *option, const void *value)
{
    const struct tb_size_list *list = value;
    json_t *array = json_array();

    for (int i = 0; i < list->count; i++)
        json_array_append_new(array, size_to_json(option, &list->items[i]));
    return array;
}

const struct tb_option_type tb_int_type = {parse_int, int_to_json};
const struct tb_option_type tb_size_type = {parse_size, size_to_json};
const struct tb_option_type tb_flag_type = {parse_flag, flag_to_json};
const struct tb_option_type tb_decimal_type = {parse_decimal, decimal_to_json};
const struct tb_option_type tb_choice_type = {parse_choice, choice_to_json};
const struct tb_option_type tb_text_type = {parse_text, text_to_json};
const struct tb_option_type tb_int_list_type = {parse_int_list, int_list_to_json};
const struct tb_option_type tb_size_list_type = {parse_size_list, size_list_to_json};
