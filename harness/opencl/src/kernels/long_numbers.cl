// For `product_long.cl`: runs of weights that each stand alone, BITS to a weight, as floats or as packed
// integers.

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

#define RAW(start, column, run) \
    ((__global const raw_t *)RIGHT + (start) / RUN)[(column) * (RIGHT_ACROSS / RUN) + (run)]

real weight(raw_t raw, uint at, uint nothing) {
#if BITS == 64
    return as_double(at == 0 ? raw.xy : raw.zw);
#elif BITS == 32
    return as_float(WORD(raw, at));
#elif IS_BF16
    return as_float(at % 2 ? WORD(raw, at / 2) & 0xffff0000u : WORD(raw, at / 2) << 16);
#elif BITS == 16
    return vload_half(at, (const half *)&raw);
#else
    const uint word = WORD(raw, at * BITS / 32) ^ (BITS == 8 ? 0x80808080u : 0u);
    return code_in(word, at * BITS % 32, BITS, BITS == 8 ? 128.0f : BITS == 4 ? 8.0f : 1.0f, nothing);
#endif
}

__attribute__((always_inline))
void add_run(real *sums, const raw_t *raws, __global const STORED *left, const index_t *starts,
             index_t run, uint nothing) {
    EACH(r, ROWS) {
        real x[RUN];
#if RUN < 4
        EACH(at, RUN) x[at] = LOAD_ONE(left + starts[r] + run * RUN + at);
#else
        EACH(at, RUN / 4) {
            const real4 four = LOAD_FOUR(__global, left + starts[r] + run * RUN + 4 * at);
            x[4 * at] = four.x, x[4 * at + 1] = four.y;
            x[4 * at + 2] = four.z, x[4 * at + 3] = four.w;
        }
#endif
        EACH(c, SPAN) EACH(at, RUN) sums[r * SPAN + c] += x[at] * weight(raws[c], at, nothing);
    }
}
