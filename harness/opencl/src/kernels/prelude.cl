// The functions that expressions need beyond OpenCL C's own, and the macros that mechanisms share.

#define JOINED_(a, b) a##b
#define JOINED(a, b) JOINED_(a, b)
#define PRAGMA(words) _Pragma(#words)
#define UNROLL_BY(count) PRAGMA(unroll count)

// A loop that is unrolled whole, so that the arrays which it indexes stay in registers.
#define EACH(at, count) _Pragma("unroll") for (uint at = 0; at < (count); at++)

// Signed overflow is undefined in C, so integers wrap as unsigned ones.
#define WRAPPING(a, op, b) as_long(as_ulong(a) op as_ulong(b))

long floored_div(long a, long b) {
    if (b == 0) return 0;
    if (b == -1) return WRAPPING(0L, -, a);
    const long quotient = a / b;
    return quotient - (quotient * b != a && (a < 0) != (b < 0));
}

long floored_mod(long a, long b) {
    return b == 0 ? 0 : WRAPPING(a, -, WRAPPING(floored_div(a, b), *, b));
}

float sigmoid(float x) {
    return 1.0f / (1.0f + exp(-x));
}

// A key orders by score, then by earlier position. Negative floats count downward, so their
// magnitude is inverted.
int ordered(int bits) {
    return bits < 0 ? bits ^ INT_MAX : bits;
}

long key_of(float score, long id) {
    return upsample(ordered(score == 0.0f ? 0 : as_int(score)), ~(uint)id);
}

long id_of(long key) {
    return ~(uint)key;
}

float score_of(long key) {
    return as_float(ordered((int)(key >> 32)));
}
