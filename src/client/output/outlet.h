/* Writes to a file, pipe or terminal, without waiting for ever on a reader. */
#ifndef TB_CLIENT_OUTPUT_OUTLET_H
#define TB_CLIENT_OUTPUT_OUTLET_H

#include <stdbool.h>
#include <stddef.h>

struct tb_outlet {
    int fd;
    int cause; /* of the first failure, after which nothing more is written */
};

/**
 * How long a reader may take nothing. Until this is called there is no limit. After a request to
 * stop, or once one reader has been given up, the wait is a second at most.
 */
void tb_outlet_limit_waits(double seconds);

/** Adds @p flags to O_WRONLY, and waits for a named pipe's reader. False sets `cause`. */
bool tb_outlet_open(struct tb_outlet *outlet, const char *path, int flags);

/** Returns less than @p size only if `cause` is set. */
size_t tb_outlet_write(struct tb_outlet *outlet, const char *data, size_t size);

/** Whether a line could be written without waiting. */
bool tb_outlet_has_room(const struct tb_outlet *outlet);

const char *tb_outlet_explain(const struct tb_outlet *outlet);

#endif
