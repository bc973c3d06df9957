/* Hands lines to the caller's log hook. */
#ifndef TB_PLATFORM_LOG_H
#define TB_PLATFORM_LOG_H

#include "tb_context_options.h"
#include "tb_error.h"

TB_PRINTF(3, 4)
static inline void tb_log(const ContextHooks *hooks, LogLevel level, const char *format, ...)
{
    char line[TB_MESSAGE_BYTES];
    va_list args;

    if (hooks->log == NULL || (level == LOG_LEVEL_TRACE && !hooks->verbose))
        return;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    hooks->log(hooks->user, level, line);
}

#endif
