#include "unit.h"

#include "platform/verbs/nic.h"

static NicInfo describe(const char *name)
{
    static struct tb_nic nic;
    const DeviceOptions options = tb_context_defaults().devices;
    NicInfo info;

    snprintf(nic.info.sysfs_path, sizeof nic.info.sysfs_path, TB_TEST_DATA "/sysfs/%s", name);
    tb_nic_describe(&nic, &options, &info);
    return info;
}

UNIT_TEST(sysfs_gives_the_rate_the_bus_and_a_forced_class)
{
    NicInfo info = describe("sound");

    assert_int_equal(info.rateBitsPerSec, 2500000000);
    assert_float_equal(info.pcieGigatransfers, 32, 0);
    assert_int_equal(info.pcieLanes, 16);
    assert_int_equal(info.forcedTrafficClass, 106);
}

UNIT_TEST(numbers_that_cannot_be_true_are_unknown)
{
    NicInfo info = describe("absurd");

    assert_int_equal(info.rateBitsPerSec, 0);
    assert_true(info.pcieGigatransfers == 0);
    assert_int_equal(info.pcieLanes, 0);
    assert_int_equal(info.forcedTrafficClass, -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sysfs_gives_the_rate_the_bus_and_a_forced_class),
        cmocka_unit_test(numbers_that_cannot_be_true_are_unknown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
