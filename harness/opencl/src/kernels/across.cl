// The PASSES reductions along a row of LENGTH cells, which LANES work-items share. Each pass
// computes the cells again from their inputs, which are in cache by then, and from the results of
// the passes before. LARGEST says for each whether it is a maximum or a sum. IN_FOURS says that a
// lane takes four neighbouring cells at a time.

// A lane's share of `count` positions. Every lane takes equally many turns: PoCL 3.1 miscompiles
// a short loop between barriers in which they differ.
#define FOR_SHARE(at, count)                                                       \
    for (index_t turn = 0, at = lane; turn < (count); turn += LANES, at += LANES) \
        if ((count) % LANES == 0 || at < (count))

// The lanes' results are joined in two steps, FAN at a time.
#define FAN (LANES >= 128 ? 16 : LANES >= 32 ? 8 : LANES >= 4 ? 4 : 1)

// Every item of the group must call this. `heads` holds the row's heads, if it has any. `partials`
// has a float for each of the row's lanes, and another GROUP further on.
void reduce_across(BUFFERS(), index_t row, uint lane, __local const real *heads,
                   __local real *partials, real *across) {
    // Rusticl 22.3 crashes on an array of `bool`.
    const int largest[PASSES] = LARGEST;
#define JOIN(a, b) (largest[pass] ? nan_max(a, b) : (a) + (b))
#ifdef VALUES
#define HEAD(column) heads[column]
#else
#define HEAD(column) 0.0f
#endif
#pragma unroll
    for (uint pass = 0; pass < PASSES; pass++) {
        real partial = largest[pass] ? -INFINITY : 0.0f;
#if IN_FOURS
        FOR_SHARE(four, LENGTH / 4) {
            const real4 next = cell_four(PASS, row, 4 * four, pass, across);
            partial = JOIN(partial, JOIN(JOIN(next.x, next.y), JOIN(next.z, next.w)));
        }
#else
        FOR_SHARE(column, LENGTH) {
            const real next = cell(PASS, row, column, HEAD(column), pass, across);
            partial = JOIN(partial, next);
        }
#endif
#if LANES > 1
        partials[lane] = partial;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < FAN) {
            EACH(at, LANES / FAN - 1) partial = JOIN(partial, partials[lane + (at + 1) * FAN]);
            partials[GROUP + lane] = partial;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        partial = partials[GROUP];
        EACH(at, FAN - 1) partial = JOIN(partial, partials[GROUP + at + 1]);
#endif
        across[pass] = partial;
    }
}
