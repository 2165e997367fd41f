// GGUF's block formats, whose layouts are in `blocks.rs`. FORMAT_weight gives one weight of an array.
// FORMAT_run gives a run of a row: two sides of 16 weights, each with a scale and a minimum. The codes of
// a side lie in the bytes of four words. Only q4_k is aligned to more than two bytes.

typedef struct {
    uint4 words[2];
    float scales[2], minimums[2];
} run_t;

#define HALF_AT(pointer) vload_half(0, (__global const half *)(pointer))

uint4 sixteen_bytes(__global const uchar *bytes) {
    __global const ushort *pairs = (__global const ushort *)bytes;
    return (uint4)(upsample(pairs[1], pairs[0]), upsample(pairs[3], pairs[2]),
                   upsample(pairs[5], pairs[4]), upsample(pairs[7], pairs[6]));
}

run_t run_of(uint4 first, uint4 second, float2 scales, float2 minimums) {
    run_t run;
    run.words[0] = first, run.scales[0] = scales.x, run.minimums[0] = minimums.x;
    run.words[1] = second, run.scales[1] = scales.y, run.minimums[1] = minimums.y;
    return run;
}

float q8_0_weight(__global const uchar *bytes, index_t at) {
    __global const uchar *block = bytes + (size_t)(at / 32) * 34;
    return HALF_AT(block) * as_char(block[2 + at % 32]);
}

run_t q8_0_run(__global const uchar *row, uint run, uint nothing) {
    __global const uchar *block = row + run * 34;
    return run_of(sixteen_bytes(block + 2) ^ 0x80808080u, sixteen_bytes(block + 18) ^ 0x80808080u,
                  (float2)(HALF_AT(block)), (float2)(0.0f));
}

float q4_0_weight(__global const uchar *bytes, index_t at) {
    __global const uchar *block = bytes + (size_t)(at / 32) * 18;
    return HALF_AT(block) * ((block[2 + at % 16] >> (uint)(at % 32 / 16 * 4) & 15) - 8);
}

run_t q4_0_run(__global const uchar *row, uint run, uint nothing) {
    __global const uchar *block = row + run * 18;
    const uint4 words = sixteen_bytes(block + 2);
    return run_of(words, words, (float2)(HALF_AT(block)), (float2)(0.0f));
}

// The scales of a pair of groups, and then their minimums.
float4 q4_k_factors(__global const uchar *block, uint pair, uint nothing) {
    const uint4 head = *(__global const uint4 *)block;
    // The last two pairs have their low four bits in the last word, and the rest above the first two pairs'.
    const uint shift = pair % 2 * 16, top_shift = shift + (pair & 2);
    const uint top_mask = pair < 2 ? 0x3f3fu : 0x3030u, low_mask = pair < 2 ? 0u : 0x0f0fu;
    const uint2 both = (head.yz >> top_shift & top_mask) | ((uint2)(head.w >> shift, head.w >> (shift + 4)) & low_mask);
    const float4 numbers = (float4)(code_in(both.x, 0, 8, 0.0f, nothing), code_in(both.x, 8, 8, 0.0f, nothing),
                                    code_in(both.y, 0, 8, 0.0f, nothing), code_in(both.y, 8, 8, 0.0f, nothing));
    const uint halves = head.x;
    const float d = vload_half(0, (const half *)&halves), dmin = vload_half(1, (const half *)&halves);
    return numbers * (float4)(d, d, dmin, dmin);
}

float q4_k_weight(__global const uchar *bytes, index_t at) {
    __global const uchar *block = bytes + (size_t)(at / 256) * 144;
    const uint pair = at % 256 / 64, side = at % 64 / 32;
    const float4 factors = q4_k_factors(block, pair, 0);
    const float code = block[16 + 32 * pair + at % 32] >> (4 * side) & 15;
    return side ? factors.y * code - factors.w : factors.x * code - factors.z;
}

run_t q4_k_run(__global const uchar *row, uint run, uint nothing) {
    __global const uchar *block = row + run / 8 * 144;
    const uint4 words = ((__global const uint4 *)block)[1 + run % 8];
    const float4 factors = q4_k_factors(block, run % 8 / 2, nothing);
    return run_of(words, words, factors.xy, factors.zw);
}

float q6_k_weight(__global const uchar *bytes, index_t at) {
    __global const uchar *block = bytes + (size_t)(at / 256) * 210;
    const uint part = at % 256 / 128, within = at % 128;
    const int low = block[64 * part + within % 64] >> (within / 64 * 4) & 15;
    const int high = block[128 + 32 * part + within % 32] >> (within / 32 * 2) & 3;
    return HALF_AT(block + 208) * as_char(block[192 + at % 256 / 16]) * ((low | high << 4) - 32);
}

run_t q6_k_run(__global const uchar *row, uint run, uint nothing) {
    __global const uchar *block = row + run / 8 * 210;
    const uint part = run % 8 / 4, nth = run % 4;
    const uint4 lows = sixteen_bytes(block + 64 * part + 16 * nth);
    const uint4 highs = sixteen_bytes(block + 128 + 32 * part + nth % 2 * 16) >> (nth / 2 * 2);
    __global const char *scales = (__global const char *)block + 192 + 8 * part + nth;
    return run_of((lows & 0x0f0f0f0fu) | (highs << 4 & 0x30303030u),
                  (lows >> 4 & 0x0f0f0f0fu) | (highs & 0x30303030u),
                  HALF_AT(block + 208) * (float2)(scales[0], scales[4]), (float2)(0.0f));
}
