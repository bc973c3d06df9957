/*
 * What every double shares: the call log, injected failures, violations and leak counts.
 *
 * It is one shared library, so a process has one log however many doubles it loads. Every function
 * is thread-safe. tests/support/doubles.py sets these variables and reads the log:
 *
 *   TB_DOUBLE_LOG     path of this process's log; without it nothing is logged
 *   TB_DOUBLE_FAIL    "f:2,g:3+,h:4*" fails f's second call, g's from the third, h's every fourth
 *   TB_DOUBLE_CENSUS  a file in which the counts of calls and live objects can be read at any time
 */
#ifndef TB_TESTS_DOUBLE_H
#define TB_TESTS_DOUBLE_H

#include <stdbool.h>

/** The exit status of a process in which a double saw a violation. */
#define DOUBLE_VIOLATION_STATUS 99

/** Counts a call without logging it. True if the test wants this call to fail. */
bool double_fails(const char *function);

/**
 * Logs one line. @p format gives "key=value key=value", without spaces in a value. A decimal
 * integer becomes a JSON number, and anything else a string.
 */
__attribute__((format(printf, 2, 3))) void double_log(const char *function, const char *format,
                                                      ...);

/** Logs and counts a call of the enclosing function. True if the test wants it to fail. */
#define DOUBLE_CALL(...) (double_log(__func__, __VA_ARGS__), double_fails(__func__))

/**
 * Reports a misuse of the vendor's interface on standard error and in the log, and makes the
 * process exit with DOUBLE_VIOLATION_STATUS in the end. The caller goes on to refuse the call.
 */
__attribute__((format(printf, 2, 3))) void double_violation(const char *function,
                                                            const char *format, ...);
#define DOUBLE_VIOLATION(...) double_violation(__func__, __VA_ARGS__)

/** For tests of a double itself: the last violation, or "", after which all are forgotten. */
const char *double_take_violation(void);

/** Adds @p change to the live objects of @p kind, a string literal. What is left at exit leaked. */
void double_count(const char *kind, int change);

#endif
