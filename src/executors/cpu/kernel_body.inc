/*
 * One kernel, included once for each kind of vector unit. The includer defines NAME(x), TARGET,
 * VECTOR_BYTES, and where there are streaming stores STREAM(address, vector) and FENCE().
 */
#define VECTOR   NAME(vector)
#define FLOATS   NAME(floats)
#define IN_PLACE TARGET __attribute__((always_inline)) static inline

typedef uint32_t VECTOR __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef float FLOATS __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));

IN_PLACE void NAME(store)(unsigned char *address, VECTOR value, bool streaming)
{
#ifdef STREAM
    if (streaming) {
        STREAM(address, value);
        /* GCC would shuffle them, and a line that is not written in one go halves the speed. */
        __asm__ volatile("" ::: "memory");
        return;
    }
#endif
    (void)streaming;
    *(VECTOR *)address = value;
}

/* One source goes through untouched: adding it to zero would change -0 and signalling NaNs. */
IN_PLACE void NAME(step)(const struct tb_cpu_job *job, struct shape shape, size_t at,
                         VECTOR *digest)
{
    VECTOR values[STEP_BYTES / VECTOR_BYTES];

    UNROLLED
    for (size_t v = 0; v < TB_COUNT(values); v++) {
        if (shape.num_srcs == 0)
            values[v] = (VECTOR){0} + WRITE_WORD;
        else
            values[v] = ((const VECTOR *)(job->srcs[0] + at))[v];
    }
    for (int s = 1; s < shape.num_srcs; s++) {
        const VECTOR *more = (const VECTOR *)(job->srcs[s] + at);

        UNROLLED
        for (size_t v = 0; v < TB_COUNT(values); v++) {
            if (shape.num_dsts == 0)
                values[v] ^= more[v];
            else
                values[v] = (VECTOR)((FLOATS)values[v] + (FLOATS)more[v]);
        }
    }
    for (int d = 0; d < shape.num_dsts; d++) {
        UNROLLED
        for (size_t v = 0; v < TB_COUNT(values); v++)
            NAME(store)(job->dsts[d] + at + v * VECTOR_BYTES, values[v], shape.streaming);
    }
    UNROLLED
    for (size_t v = 0; v < TB_COUNT(values); v++) {
        if (shape.num_dsts == 0)
            *digest ^= values[v];
    }
}

IN_PLACE uint32_t NAME(sweep)(const struct tb_cpu_job *job, struct shape shape)
{
    size_t lanes_bytes = count_lanes(shape) * LANE_BYTES, at = count_lead_bytes(job);
    uint32_t digest = do_words(job, 0, at);
    VECTOR digests = {0};

    for (; shape.streaming && job->num_bytes - at >= lanes_bytes; at += lanes_bytes) {
        for (size_t along = 0; along < LANE_BYTES; along += STEP_BYTES) {
            for (size_t lane = 0; lane < lanes_bytes; lane += LANE_BYTES) {
                prefetch(job, shape, at + lane + along);
                NAME(step)(job, shape, at + lane + along, &digests);
            }
        }
    }
    for (; job->num_bytes - at >= STEP_BYTES; at += STEP_BYTES)
        NAME(step)(job, shape, at, &digests);
    for (size_t i = 0; i < VECTOR_BYTES / sizeof digest; i++)
        digest ^= digests[i];
    return digest ^ do_words(job, at, job->num_bytes);
}

/* The common shapes get loops of their own, with the counts as constants. */
IN_PLACE uint32_t NAME(dispatch)(const struct tb_cpu_job *job, bool streaming)
{
    if (job->num_srcs == 1 && job->num_dsts == 1)
        return NAME(sweep)(job, (struct shape){1, 1, streaming});
    if (job->num_srcs == 1 && job->num_dsts == 0)
        return NAME(sweep)(job, (struct shape){1, 0, streaming});
    if (job->num_srcs == 0 && job->num_dsts == 1)
        return NAME(sweep)(job, (struct shape){0, 1, streaming});
    return NAME(sweep)(job, (struct shape){job->num_srcs, job->num_dsts, streaming});
}

TARGET static uint32_t NAME(kernel)(const struct tb_cpu_job *shared_job)
{
    /* No store can change a private copy, so its addresses stay in registers. */
    const struct tb_cpu_job job = *shared_job;

#ifdef STREAM
    if (job.streaming) {
        uint32_t digest = NAME(dispatch)(&job, true);

        FENCE();
        return digest;
    }
#endif
    /* For an ordinary copy, the C library knows this processor's best instructions. */
    if (job.num_srcs == 1 && job.num_dsts == 1) {
        memcpy(job.dsts[0], job.srcs[0], job.num_bytes);
        return 0;
    }
    return NAME(dispatch)(&job, false);
}

#undef VECTOR
#undef FLOATS
#undef IN_PLACE
#undef NAME
#undef TARGET
#undef VECTOR_BYTES
#undef STREAM
