/* Monotonic time, for measurements and deadlines. */
#ifndef TB_PLATFORM_CLOCK_H
#define TB_PLATFORM_CLOCK_H

#include <stdint.h>
#include <time.h>

#define TB_NS_PER_MS  INT64_C(1000000)
#define TB_NS_PER_SEC INT64_C(1000000000)

static inline int64_t tb_clock_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * TB_NS_PER_SEC + now.tv_nsec;
}

static inline double tb_clock_ms_between(int64_t start_ns, int64_t stop_ns)
{
    return (double)(stop_ns - start_ns) / (double)TB_NS_PER_MS;
}

/** Saturates at a century, so that adding any timeout to the clock cannot overflow. */
static inline int64_t tb_clock_ns_from_sec(double seconds)
{
    const double century_sec = 100.0 * 365 * 24 * 3600;

    return (int64_t)((seconds < century_sec ? seconds : century_sec) * (double)TB_NS_PER_SEC);
}

#endif
