#include "capture.h"

#include "output/table.h"
#include "output/text.h"

#include <locale.h>

static const char *printed(struct tb_table *table, enum tb_table_style style)
{
    static struct capture capture;
    struct tb_error err;

    capture_begin(&capture);
    tb_table_print(table, style, &err);
    return capture_end(&capture);
}

static struct tb_table *sample(struct tb_table *table, const char *name)
{
    tb_table_frame(table);
    tb_table_bar(table, 1);
    tb_table_rule(table, 1);
    tb_table_align_left(table, 0, 0, TB_TABLE_END, 1);
    tb_table_add(table, " NIC ");
    tb_table_add(table, " GB/s ");
    tb_table_end_row(table);
    tb_table_add(table, " %s ", name);
    tb_table_add(table, " %d ", 7);
    return table;
}

UNIT_TEST(each_style_keeps_the_padding)
{
    struct tb_table table = {0};

    assert_string_equal(printed(sample(&table, "mlx5_0"), TB_TABLE_BORDERS), "┌--------┬------┐\n"
                                                                             "│ NIC    │ GB/s │\n"
                                                                             "├--------┼------┤\n"
                                                                             "│ mlx5_0 │    7 │\n"
                                                                             "└--------┴------┘\n");
    assert_string_equal(printed(sample(&table, "mlx5_0"), TB_TABLE_PLAIN),
                        "  NIC      GB/s\n  mlx5_0      7\n");
    assert_string_equal(printed(sample(&table, "mlx5_0"), TB_TABLE_CSV),
                        " NIC    , GB/s ,\n mlx5_0 ,    7 ,\n");
}

/* Parts 1 and 3 are empty, and the last row is both wider and shorter than the first. */
static void fill_part(const void *source, int part, struct tb_table *table)
{
    tb_table_frame(table);
    tb_table_bar(table, 1);
    if (part == 0) {
        tb_table_add(table, " NIC ");
        tb_table_add(table, " GB/s ");
    } else if (part == 2) {
        tb_table_add(table, " %s ", (const char *)source);
    }
}

UNIT_TEST(parts_print_as_one_table)
{
    struct capture capture;
    struct tb_error err;

    capture_begin(&capture);
    tb_table_print_parts(fill_part, "mlx5_0", 4, TB_TABLE_BORDERS, &err);
    assert_string_equal(capture_end(&capture), "┌--------┬------┐\n"
                                               "│    NIC │ GB/s │\n"
                                               "├--------┼------┤\n"
                                               "│ mlx5_0 │      │\n"
                                               "└--------┴------┘\n");
}

UNIT_TEST(boxes_join_where_they_touch)
{
    struct tb_table table = {0};

    tb_table_set(&table, 0, 0, "a");
    tb_table_set(&table, 0, 1, "b");
    tb_table_set(&table, 1, 1, "cc");
    tb_table_box(&table, 0, 0, 1, 2);
    tb_table_box(&table, 1, 1, 2, 2);
    assert_string_equal(printed(&table, TB_TABLE_BORDERS), "┌----┐\n"
                                                           "│a  b│\n"
                                                           "└-┬--┤\n"
                                                           "  │cc│\n"
                                                           "  └--┘\n");
}

UNIT_TEST(widths_count_columns_not_bytes)
{
    struct tb_table table = {0};

    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    assert_string_equal(printed(sample(&table, "né東"), TB_TABLE_PLAIN),
                        "  NIC    GB/s\n  né東      7\n");
}

UNIT_TEST(names_cannot_drive_the_terminal)
{
    struct tb_table table = {0};

    assert_contains(printed(sample(&table, "a\033[2J\nb\xff\xc2\x9b"), TB_TABLE_BORDERS),
                    "│ a?[2J?b??? │");
}

UNIT_TEST(malformed_utf8_is_replaced_byte_by_byte)
{
    char overlong[] = "\xc0\xaf", surrogate[] = "\xed\xa0\x80", cut[] = "ok\xe2\x94";
    char sound[] = "│\n\xf0\x9f\x99\x82";

    tb_text_clean(overlong, "");
    tb_text_clean(surrogate, "");
    tb_text_clean(cut, "");
    tb_text_clean(sound, "\n");
    assert_string_equal(overlong, "??");
    assert_string_equal(surrogate, "???");
    assert_string_equal(cut, "ok??");
    assert_string_equal(sound, "│\n\xf0\x9f\x99\x82");
}

UNIT_TEST(csv_fields_are_never_formulas)
{
    static const char *const cases[][2] = {
        {"=1+1", "'=1+1"},
        {"  @SUM(A1)", "'  @SUM(A1)"},
        {"-2+3", "'-2+3"},
        {"+cmd", "'+cmd"},
        {" -1.5 ", " -1.5 "},
        {"a,=b", "\"a,=b\""},
        {"=\"x\"", "\"'=\"\"x\"\"\""},
        {"mlx5_0", "mlx5_0"},
    };
    struct capture capture;

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        capture_begin(&capture);
        tb_print_csv_field(cases[i][0]);
        assert_string_equal(capture_end(&capture), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_style_keeps_the_padding),
        cmocka_unit_test(parts_print_as_one_table),
        cmocka_unit_test(boxes_join_where_they_touch),
        cmocka_unit_test(widths_count_columns_not_bytes),
        cmocka_unit_test(names_cannot_drive_the_terminal),
        cmocka_unit_test(malformed_utf8_is_replaced_byte_by_byte),
        cmocka_unit_test(csv_fields_are_never_formulas),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
