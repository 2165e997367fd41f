// For `product_long.cl`: runs of a format in `blocks.cl`. A code has BITS, and counts from ZERO. The second
// side's codes lie SHIFT bits up in their bytes, and its weights APART from the first side's.

typedef run_t raw_t;

#define IN_BYTES(weights) ((size_t)((weights) / BLOCK_WEIGHTS) * BLOCK_BYTES)
#define RAW(start, column, run) \
    JOINED(FORMAT, _run)(RIGHT + IN_BYTES(start) + (column) * IN_BYTES(RIGHT_ACROSS), run, NOTHING)

float4 four_codes(raw_t raw, uint side, uint four, uint nothing) {
    const uint4 words = raw.words[side];
    const uint word = four == 0 ? words.x : four == 1 ? words.y : four == 2 ? words.z : words.w;
#define CODE(byte) code_in(word, 8 * (byte) + side * SHIFT, BITS, ZERO, nothing)
    return (float4)(CODE(0), CODE(1), CODE(2), CODE(3));
}

#define PLUS_DOT(sum, a, b) ((((sum) + (a).x * (b).x + (a).y * (b).y) + (a).z * (b).z) + (a).w * (b).w)

__attribute__((always_inline))
void add_run(real *sums, const raw_t *raws, __global const STORED *left, const index_t *starts,
             index_t run, uint nothing) {
    EACH(side, 2) {
        __global const STORED *numbers =
            left + run / (APART / 16) * 2 * APART + run % (APART / 16) * 16 + side * APART;
#if FACTORED
        // For one row, scaling each side's sum takes fewer steps than scaling its weights.
        real dots[SPAN], total = 0.0f;
        EACH(c, SPAN) dots[c] = 0.0f;
        EACH(four, 4) {
            const real4 x = LOAD_FOUR(__global, numbers + starts[0] + 4 * four);
            total += (x.x + x.y) + (x.z + x.w);
            EACH(c, SPAN) {
                const float4 codes = four_codes(raws[c], side, four, nothing);
                dots[c] = PLUS_DOT(dots[c], x, codes);
            }
        }
        EACH(c, SPAN) {
            sums[c] += raws[c].scales[side] * dots[c];
            if (ZERO == 0) sums[c] -= raws[c].minimums[side] * total;
        }
#else
        EACH(four, 4) {
            real4 x[ROWS];
            EACH(r, ROWS) x[r] = LOAD_FOUR(__global, numbers + starts[r] + 4 * four);
            EACH(c, SPAN) {
                const float4 weights =
                    four_codes(raws[c], side, four, nothing) * raws[c].scales[side] - raws[c].minimums[side];
                EACH(r, ROWS) sums[r * SPAN + c] = PLUS_DOT(sums[r * SPAN + c], x[r], weights);
            }
        }
#endif
    }
}
