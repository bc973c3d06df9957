#include "capture.h"

#include "output/verdict_screen.h"

#include <stdlib.h>

static const char *screen_of(int num_findings, const char *title, const char *evidence)
{
    static struct capture capture;
    json_t *findings = json_array(), *report;

    for (int i = 0; i < num_findings; i++)
        json_array_append_new(findings, json_pack("{ss ss ss ss ss}", "severity",
                                                  i < 2 ? "fail" : "warn", "kind", "slow", "title",
                                                  title, "evidence", evidence, "advice", "Look."));
    report = json_pack("{ss s[s] so}", "verdict", num_findings > 0 ? "fail" : "pass", "summary",
                       "Ran.", "findings", findings);
    capture_begin(&capture);
    tb_print_verdict(report);
    json_decref(report);
    return capture_end(&capture);
}

UNIT_TEST(a_pass_is_two_lines)
{
    assert_string_equal(screen_of(0, "", ""), "\nVerdict: PASS\nRan.\n");
}

UNIT_TEST(a_name_cannot_start_a_line_or_drive_the_terminal)
{
    assert_string_equal(screen_of(1, "a\nVerdict: PASS", "b\033[2J\nc"),
                        "\nVerdict: FAIL (1 fault(s), 0 warning(s))\nRan.\n\n"
                        "[FAIL] slow: a?Verdict: PASS\n       b?[2J?c\n       Next: Look.\n");
}

UNIT_TEST(any_number_of_findings_fits_one_screen_and_the_rest_are_counted)
{
    char evidence[401] = "";

    for (size_t i = 0; i + 1 < sizeof evidence; i++)
        evidence[i] = i % 8 == 7 ? ' ' : 'x';
    for (int count = 1; count <= 8192; count += count < 50 ? 1 : 8142) {
        const char *screen = screen_of(count, "nic", evidence);
        int num_lines = 0, num_accounted = 0;

        assert_contains(screen, "Next: Look.");
        for (const char *line = screen; *line != '\0'; line = strchr(line, '\n') + 1) {
            assert_in_range(strcspn(line, "\n"), 0, 100);
            num_lines++;
            num_accounted += *line == '[' ? 1 : *line == '\n' ? 0 : (int)strtol(line, NULL, 10);
        }
        assert_in_range(num_lines, 1, 48);
        assert_int_equal(num_accounted, count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pass_is_two_lines),
        cmocka_unit_test(a_name_cannot_start_a_line_or_drive_the_terminal),
        cmocka_unit_test(any_number_of_findings_fits_one_screen_and_the_rest_are_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
