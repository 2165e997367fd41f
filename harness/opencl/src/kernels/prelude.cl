// The functions that expressions need beyond OpenCL C's own, and the macros that templates share.

#define JOINED_(a, b) a##b
#define JOINED(a, b) JOINED_(a, b)
#define PRAGMA(words) _Pragma(#words)
#define UNROLL_BY(count) PRAGMA(unroll count)

// NVIDIA's driver would start local memory 16 bytes into a line.
#define CACHE_LINE_ALIGNED __attribute__((aligned(128)))

// A loop that is unrolled whole, so that the arrays which it indexes stay in registers.
#define EACH(at, count) _Pragma("unroll") for (uint at = 0; at < (count); at++)

// A driver may convert halves in software, as PoCL does, and take minutes to compile a kernel that
// does so often. So a device with a `half` type converts by that. Without one, Clang has its own
// conversions, which are one instruction where a CPU has F16C.
#ifdef NATIVE_HALVES
#undef vload_half
#undef vstore_half
#define vload_half(at, pointer) ((float)(pointer)[at])
#define vstore_half(value, at, pointer) ((pointer)[at] = (half)(value))
#elif defined(__F16C__) && defined(__has_builtin)
#if __has_builtin(__builtin_load_halff)
#define CLANG_HALVES
#undef vload_half
#undef vstore_half
#define vload_half(at, pointer) __builtin_load_halff((pointer) + (at))
#define vstore_half(value, at, pointer) __builtin_store_halff(value, (pointer) + (at))
#endif
#endif

// Arithmetic is in REAL, and products' operands are stored as STORED. Halves are only ever loaded and
// stored, which every device can do. LOAD_FOUR takes an aligned pointer.
typedef REAL real;
typedef JOINED(REAL, 4) real4;
#define to_real JOINED(convert_, REAL)
#if HAS_HALVES
#ifdef NATIVE_HALVES
#define WIDENING(width)                                    \
    float##width widened##width(ushort##width bits) {      \
        return convert_float##width(as_half##width(bits)); \
    }
#elif defined(CLANG_HALVES)
#define WIDENING(width)                                                      \
    float##width widened##width(ushort##width bits) {                        \
        float##width all;                                                    \
        EACH(nth, width) all[nth] = vload_half(nth, (const half *)&bits);    \
        return all;                                                          \
    }
#else
// Some drivers take `vloada_half` apart into a load for each half, so the bits are loaded first.
#define WIDENING(width)                                  \
    float##width widened##width(ushort##width bits) {    \
        return vload_half##width(0, (const half *)&bits); \
    }
#endif
WIDENING(2) WIDENING(4) WIDENING(8) WIDENING(16)

// They take `vstorea_half` apart too.
ushort4 narrowed(real4 four) {
    ushort4 bits;
    vstore_half(four.x, 0, (half *)&bits), vstore_half(four.y, 1, (half *)&bits);
    vstore_half(four.z, 2, (half *)&bits), vstore_half(four.w, 3, (half *)&bits);
    return bits;
}

real nearest_half(real x) {
#ifdef NATIVE_HALVES
    return (half)x;
#else
    ushort bits;
    vstore_half(x, 0, (half *)&bits);
    return vload_half(0, (const half *)&bits);
#endif
}
#endif

#if HALVES
#define STORED half
#define LOAD_ONE(pointer) vload_half(0, pointer)
#define LOAD_FOUR(space, pointer) widened4(*(space const ushort4 *)(pointer))
#define LOAD_UNALIGNED(width, pointer) JOINED(vload_half, width)(0, pointer)
#else
#define STORED real
#define LOAD_ONE(pointer) (*(pointer))
#define LOAD_FOUR(space, pointer) (*(space const real4 *)(pointer))
#define LOAD_UNALIGNED(width, pointer) JOINED(vload, width)(0, pointer)
#endif

// A step of an expression for the four cells from the column `first`, and an aligned load of theirs.
#define FOUR(type, name, value)                \
    type name[4];                              \
    EACH(nth, 4) {                             \
        const index_t column = first + nth;    \
        name[nth] = (value);                   \
    }
#define FOUR_LOADED(name, value)               \
    real name[4];                              \
    {                                          \
        const index_t column = first;          \
        const real4 four = (value);            \
        name[0] = four.x, name[1] = four.y, name[2] = four.z, name[3] = four.w; \
    }
#define AS_FOUR(name) (real4)(name[0], name[1], name[2], name[3])

// Keeps NVIDIA's compiler from moving a value's loads into the branch that uses it.
#if defined(__NV_CL_C_VERSION)
#define COMPUTE_HERE(four) \
    asm volatile("" ::"f"((float)four.x), "f"((float)four.y), "f"((float)four.z), "f"((float)four.w))
#else
#define COMPUTE_HERE(four)
#endif

// A packed weight of fewer than eight bits, before its offset is taken off.
int field(__global const uchar *bytes, uint bits, index_t at) {
    return bytes[at / (8 / bits)] >> (uint)(at % (8 / bits) * bits) & ((1 << bits) - 1);
}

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

// NaN if either is, as in NumPy. `fmax` and `fmin` would give the other.
real nan_max(real a, real b) {
    return a > b || a != a ? a : b;
}

real nan_min(real a, real b) {
    return a < b || a != a ? a : b;
}

real sigmoid(real x) {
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
