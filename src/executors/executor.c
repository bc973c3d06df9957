#include "executors/executor.h"

extern const struct tb_executor_ops tb_cpu_executor;
extern const struct tb_executor_ops tb_nic_executor;

const struct tb_executor_ops *tb_executor_ops_of(ExeType type)
{
    static const struct tb_executor_ops *const executors[TB_NUM_EXE_TYPES] = {
        [EXE_CPU] = &tb_cpu_executor,
        [EXE_NIC] = &tb_nic_executor,
    };

    return executors[type];
}

void tb_executor_warn(struct tb_executor *executor, const char *format, ...)
{
    char line[TB_MESSAGE_BYTES];
    struct tb_error ignored;
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    /* Out of memory, the warning is lost, and the test is about to fail for a better reason. */
    (void)tb_bytes_append(&executor->warnings, line, strlen(line) + 1, &ignored);
}
