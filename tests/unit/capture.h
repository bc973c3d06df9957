/* What the client prints, as a string. */
#ifndef TB_TESTS_CAPTURE_H
#define TB_TESTS_CAPTURE_H

#include "unit.h"

#include <stdio.h>

struct capture {
    FILE *real_stdout;
    char text[8192];
};

static inline void capture_begin(struct capture *capture)
{
    capture->real_stdout = stdout;
    capture->text[0] = '\0';
    stdout = fmemopen(capture->text, sizeof capture->text, "w");
}

static inline const char *capture_end(struct capture *capture)
{
    fclose(stdout);
    stdout = capture->real_stdout;
    return capture->text;
}

#endif
