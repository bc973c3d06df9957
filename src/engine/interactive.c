/* The pauses of an interactive test, during which a user can attach a profiler or a debugger. */
#include "engine/test.h"
#include "platform/log.h"

static bool is_interactive(const struct tb_test *test)
{
    return test->config->general.useInteractive && test->context->topology.rank == 0 &&
           test->context->hooks.userIsReady != NULL;
}

static tb_status wait_for_user(struct tb_test *test, const char *prompt, struct tb_error *err)
{
    const ContextHooks *hooks = &test->context->hooks;

    tb_log(hooks, LOG_LEVEL_PROMPT, "%s", prompt);
    while (!hooks->userIsReady(hooks->user))
        TB_TRY(tb_comm_keep_alive(test->context->comm, err));
    return TB_OK;
}

tb_status tb_test_pause_before_running(struct tb_test *test, struct tb_error *err)
{
    if (!is_interactive(test))
        return TB_OK;
    for (struct tb_task *task = test->tasks; task < test->tasks + test->num_tasks; task++) {
        for (int at = 0; at < tb_task_num_buffers(task) && tb_task_is_live(task); at++) {
            const struct tb_buffer *buffer = *tb_task_buffer(task, at);

            tb_log(&test->context->hooks, LOG_LEVEL_PROMPT, "Transfer %d: %s %s at %p, %zu bytes",
                   task->index, at < tb_task_num_srcs(task) ? "SRC" : "DST",
                   tb_mems_text(&buffer->device, 1, false).text, (void *)tb_buffer_data(buffer),
                   buffer->num_bytes);
        }
    }
    return wait_for_user(test, "Memory is ready. Press Enter to run.", err);
}

tb_status tb_test_pause_before_validating(struct tb_test *test, struct tb_error *err)
{
    if (!is_interactive(test))
        return TB_OK;
    return wait_for_user(test, "The Transfers have run. Press Enter to validate.", err);
}
