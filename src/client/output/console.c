#include "output/console.h"

#include "output/text.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

static atomic_bool muted;
static atomic_bool diverts_messages;
static atomic_int write_errno;

static void put(const char *text)
{
    if (fputs(text, stdout) == EOF)
        write_errno = errno;
}

static void flush(void)
{
    if (fflush(stdout) == EOF)
        write_errno = errno;
}

void tb_print(const char *format, ...)
{
    va_list args;
    char *text;
    int length;

    if (muted)
        return;
    va_start(args, format);
    length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0) {
        write_errno = ENOMEM;
        return;
    }
    tb_text_clean(text, "\n\t");
    put(text);
    free(text);
}

void tb_print_rule(char mark, int width)
{
    for (int i = 0; i < width; i++)
        tb_print("%c", mark);
    tb_print("\n");
}

void tb_print_message(const char *prefix, const char *text, bool even_if_muted)
{
    char line[2 * TB_MESSAGE_BYTES];

    if (muted && !even_if_muted)
        return;
    snprintf(line, sizeof line, "%s%s", prefix, text);
    tb_text_clean(line, "\t");
    if (diverts_messages) {
        flush();
        fprintf(stderr, "%s\n", line);
        return;
    }
    flockfile(stdout);
    put(line);
    put("\n");
    flush();
    funlockfile(stdout);
    if (write_errno != 0 && even_if_muted)
        fprintf(stderr, "%s\n", line);
}

void tb_console_divert_messages(void)
{
    diverts_messages = true;
}

void tb_console_mute(bool mute)
{
    muted = mute;
}

bool tb_console_is_muted(void)
{
    return muted;
}

tb_status tb_console_flush(struct tb_error *err)
{
    flush();
    if (write_errno != 0)
        return tb_error_set(err, TB_ERR_RESOURCE, "cannot write to standard output: %s",
                            strerror(write_errno));
    return TB_OK;
}
