// A batch of products of a few long rows by contiguous columns, which may have a format of their own:
// BITS to a weight, as floats or as packed integers. They are unpacked in registers.
//
// A group takes one row and SPAN columns, and its items share K, RUN weights to a load. The first
// WHOLE weights of each column are aligned for that, and any others are taken one at a time.

#if RUN * BITS == 128
typedef uint4 raw_t;
#define WORD(raw, at) ((at) == 0 ? (raw).x : (at) == 1 ? (raw).y : (at) == 2 ? (raw).z : (raw).w)
#elif RUN * BITS == 64
typedef uint2 raw_t;
#define WORD(raw, at) ((at) == 0 ? (raw).x : (raw).y)
#else
typedef uint raw_t;
#define WORD(raw, at) (raw)
#endif

// A field that is masked into the fraction of a float, under the exponent at which its lowest bit
// counts 1, gives its number after one subtraction. `nothing` is 0, which the compiler cannot know:
// the exponents then stay in registers, and masking and joining can be one instruction.
real weight(raw_t raw, uint at, uint nothing) {
#if BITS == 64
    return as_double(at == 0 ? raw.xy : raw.zw);
#elif BITS == 32
    return as_float(WORD(raw, at));
#elif BITS == 16
    return vload_half(at, (const half *)&raw);
#else
    const uint word = (WORD(raw, at * BITS / 32) ^ (BITS == 8 ? 0x80808080u : 0u)) >> (at * BITS & 16);
    const uint shift = at * BITS % 16, exponent = (150 - shift) << 23;
    const float offset = BITS == 8 ? 128.0f : BITS == 4 ? 8.0f : 1.0f;
    return as_float((word & ((1u << BITS) - 1) << shift) | (exponent + nothing)) -
           (as_float(exponent) + offset);
#endif
}

#define GROUPS_ACROSS ((N + SPAN - 1) / SPAN)
#define RUNS (WHOLE / RUN)

void work(BUFFERS(), index_t m, index_t group, __local real *shared) {
    // Neighbouring groups share their columns, which are then read from memory once.
    const index_t row = group % m, batch = group / m / GROUPS_ACROSS;
    const index_t first_column = group / m % GROUPS_ACROSS * SPAN;
    const uint item = get_local_id(0);
    __global const STORED *left = LEFT + LEFT_START(batch) + row * LEFT_DOWN;
    // Past the edge, an item reads the last column again, and it is not stored.
#define COLUMN(c) (N % SPAN == 0 ? first_column + (c) : min(first_column + (c), (index_t)N - 1))

    real sums[SPAN];
    EACH(c, SPAN) sums[c] = 0.0f;
#if WHOLE > 0
    __global const raw_t *right = (__global const raw_t *)RIGHT + RIGHT_START(batch) / RUN;
#define FETCH(raws, run) EACH(c, SPAN) raws[c] = right[COLUMN(c) * (RIGHT_ACROSS / RUN) + (run)];
    raw_t raws[SPAN], next[SPAN];
    // With AHEAD, the next weights are on their way while these are unpacked.
    if (AHEAD) FETCH(next, min((index_t)item, (index_t)RUNS - 1))
    UNROLL_BY(UNROLL)
    for (index_t turn = 0; turn < RUNS; turn += GROUP) {
        const index_t run = turn + item;
        if (RUNS % GROUP == 0 || run < RUNS) {
#if AHEAD
            EACH(c, SPAN) raws[c] = next[c];
            if (run + GROUP < RUNS) FETCH(next, run + GROUP)
#else
            FETCH(raws, run)
#endif
            real x[RUN];
#if RUN < 4
            EACH(at, RUN) x[at] = LOAD_ONE(left + run * RUN + at);
#else
            EACH(at, RUN / 4) {
                const real4 four = LOAD_FOUR(__global, left + run * RUN + 4 * at);
                x[4 * at] = four.x, x[4 * at + 1] = four.y;
                x[4 * at + 2] = four.z, x[4 * at + 3] = four.w;
            }
#endif
            EACH(c, SPAN) EACH(at, RUN) sums[c] += x[at] * weight(raws[c], at, NOTHING);
        }
    }
#endif
    for (index_t turn = WHOLE; turn < K; turn += GROUP) {
        const index_t k = turn + item;
        if (k < K) {
            const real x = LOAD_ONE(left + k * LEFT_ACROSS);
            EACH(c, SPAN) sums[c] += x * ONE_WEIGHT(RIGHT_START(batch) + COLUMN(c) * RIGHT_ACROSS + k);
        }
    }

#if GROUP == 1
    EACH(c, SPAN) if (first_column + c < N) finish(PASS, batch * m + row, first_column + c, sums[c]);
#else
    // The items add up in two steps: FAN of them for each column, and then one.
#define FAN (GROUP / SPAN)
    __local real *joined = shared + SPAN * (GROUP + FAN);
    EACH(c, SPAN) shared[c * (GROUP + FAN) + item] = sums[c];
    barrier(CLK_LOCAL_MEM_FENCE);
    real sum = 0.0f;
    EACH(at, SPAN) sum += shared[item / FAN * (GROUP + FAN) + at * FAN + item % FAN];
    joined[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < SPAN && first_column + item < N) {
        sum = 0.0f;
        EACH(at, FAN) sum += joined[item * FAN + at];
        finish(PASS, batch * m + row, first_column + item, sum);
    }
#endif
}
