/* Attributes that ibsim never sends, laid out as the InfiniBand specification has them. */
#include "unit.h"

#include "modules/fabric/port_tables.h"

static const char *speed(const uint8_t *info, const uint8_t *capable)
{
    return tb_fabric_speed_names()[port_info_speed(info, capable)];
}

UNIT_TEST(the_newest_field_that_the_port_has_gives_its_speed)
{
    const uint8_t info[64] = {[35] = 0x47, [56] = 0x20, [62] = 0x8f};
    const uint8_t slower[64] = {[35] = 0x47, [56] = 0x1f, [62] = 0x4f};
    const uint8_t old[64] = {0}, ndr[64] = {[22] = 0xc0}, xdr[64] = {[22] = 0xc0, [60] = 0x18};

    assert_string_equal(speed(info, xdr), "XDR");
    assert_string_equal(speed(slower, xdr), "HDR");
    assert_string_equal(speed(info, ndr), "NDR");
    assert_string_equal(speed(info, old), "QDR");
    assert_string_equal(speed(info, NULL), "QDR");
}

UNIT_TEST(queries_leave_in_the_default_partition)
{
    assert_int_equal(port_default_pkey_index((uint16_t[]){0xffff, 0x8005}, 2), 0);
    assert_int_equal(port_default_pkey_index((uint16_t[]){0x8005, 0, 0x7fff, 0}, 4), 2);
    assert_int_equal(port_default_pkey_index((uint16_t[]){0x7fff, 0xffff}, 2), 1);
    assert_int_equal(port_default_pkey_index((uint16_t[]){0x8005}, 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_newest_field_that_the_port_has_gives_its_speed),
        cmocka_unit_test(queries_leave_in_the_default_partition),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
