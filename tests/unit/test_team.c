#include "unit.h"

#include "platform/team.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

#define NUM_MEMBERS 40 /* more than a futex has bits to wake by */

/* Plain memory, so that ThreadSanitizer checks the team's ordering. */
struct tally {
    int step;
    int sums[NUM_MEMBERS];
    pthread_t threads[NUM_MEMBERS];
};

static void add_step(void *argument, int member)
{
    struct tally *tally = argument;

    tally->sums[member] += tally->step;
    tally->threads[member] = pthread_self();
}

static void run(struct tb_team **team, int num_members, struct tally *tally)
{
    struct tb_error err;

    assert_int_equal(tb_team_reserve(team, num_members, &err), TB_OK);
    tb_team_start(*team, num_members, add_step, tally);
    tb_team_wait(*team);
}

UNIT_TEST(only_the_first_members_work_and_each_once)
{
    struct tb_team *team = NULL;
    struct tally tally = {0};
    int expected[NUM_MEMBERS] = {0};

    for (tally.step = 1; tally.step <= 2000; tally.step++) {
        int count = tally.step % 10 == 0 ? tally.step / 10 % (NUM_MEMBERS + 1) : tally.step % 3;

        run(&team, count, &tally);
        for (int i = 0; i < count; i++)
            expected[i] += tally.step;
        assert_memory_equal(tally.sums, expected, sizeof expected);
    }
    tb_team_free(team);
}

UNIT_TEST(members_keep_their_threads_when_the_team_grows)
{
    struct tb_team *team = NULL;
    struct tally before = {0}, after = {0};

    run(&team, 2, &before);
    run(&team, 5, &after);
    assert_true(pthread_equal(before.threads[0], after.threads[0]));
    assert_true(pthread_equal(before.threads[1], after.threads[1]));
    assert_false(pthread_equal(after.threads[0], after.threads[1]));
    assert_false(pthread_equal(after.threads[0], pthread_self()));
    tb_team_free(team);
}

static void nap(__attribute__((unused)) void *argument, __attribute__((unused)) int member)
{
    usleep(100000);
}

UNIT_TEST(waiting_uses_no_processor)
{
    struct tb_team *team = NULL;
    struct tb_error err;
    clock_t start;

    assert_int_equal(tb_team_reserve(&team, 3, &err), TB_OK);
    start = clock();
    tb_team_start(team, 1, nap, NULL);
    tb_team_wait(team);
    usleep(100000);
    assert_in_range(clock() - start, 0, CLOCKS_PER_SEC / 20);
    tb_team_free(team);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_first_members_work_and_each_once),
        cmocka_unit_test(members_keep_their_threads_when_the_team_grows),
        cmocka_unit_test(waiting_uses_no_processor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
