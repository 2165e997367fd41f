# The elementwise functions. On a GPU, Mojo's own `tanh`, `log`, `sin` and others use instructions that
# keep only a part of f32's digits, and some lack f64. These are series, in any precision.

from std.math import copysign, floor, fma, inf, isnan, nan, pi, sqrt
from std.sys import is_nvidia_gpu, llvm_intrinsic

comptime IS_DOUBLE = real == DType.float64
comptime bits = int64 if IS_DOUBLE else DType.int32
comptime MANTISSA = 52 if IS_DOUBLE else 23
comptime BIAS = 1023 if IS_DOUBLE else 127

# ln 2 in two parts. The first has few digits, so that its multiples are exact.
comptime LN2_HIGH = 0.693145751953125
comptime LN2_LOW = 1.42860682030941723212e-6


@always_inline
def power_of_two[width: SIMDLength](exponent: SIMD[bits, width]) -> Reals[width]:
    return bitcast[real, width]((exponent + Scalar[bits](BIAS)) << Scalar[bits](MANTISSA))


def reciprocal_factorial(n: Int) -> Float64:
    var product = 1.0
    for factor in range(2, n + 1):
        product *= Float64(factor)
    return 1 / product


@always_inline
def exp_of_rest[width: SIMDLength](x: Reals[width], twos: Reals[width]) -> Reals[width]:
    """Gives exp(x − twos · ln 2) − 1, where the difference is at most half of ln 2."""
    var rest = fma(twos, -LN2_LOW, fma(twos, -LN2_HIGH, x))
    var sum = Reals[width](0)
    comptime for n in range(13 if IS_DOUBLE else 7, 0, -1):
        comptime factor = reciprocal_factorial(n).cast[real]()
        sum = fma(sum, rest, factor)
    return sum * rest


@always_inline
def exp[width: SIMDLength](x: Reals[width]) -> Reals[width]:
    comptime reach = Real(800 if IS_DOUBLE else 110)
    var near = x.clamp(-reach, reach)
    var twos = floor(fma(near, 1.4426950408889634, 0.5))
    # Two factors, since one could not reach the denormal numbers.
    var whole = twos.cast[DType.int32]().cast[bits]()
    var result = (exp_of_rest(near, twos) + 1) * power_of_two(whole >> 1) * power_of_two(whole - (whole >> 1))
    return isnan(x).select(x, result)


@always_inline
def sigmoid[width: SIMDLength](x: Reals[width]) -> Reals[width]:
    return 1 / (1 + exp(-x))


@always_inline
def tanh[width: SIMDLength](x: Reals[width]) -> Reals[width]:
    var doubled = min(2 * abs(x), 40)
    var twos = floor(fma(doubled, 1.4426950408889634, 0.5))
    var scale = power_of_two(twos.cast[DType.int32]().cast[bits]())
    var less_one = fma(exp_of_rest(doubled, twos), scale, scale - 1)
    return isnan(x).select(x, copysign(less_one / (less_one + 2), x))


@always_inline
def odd_series[terms: Int, width: SIMDLength](x: Reals[width], square: Reals[width]) -> Reals[width]:
    """Gives x · (1 + square / 3 + square² / 5 + …)."""
    var sum = Reals[width](0)
    comptime for n in range(terms - 1, 0, -1):
        comptime factor = (1 / Float64(2 * n + 1)).cast[real]()
        sum = fma(sum, square, factor)
    return fma(sum * square, x, x)


@always_inline
def log[width: SIMDLength](x: Reals[width]) -> Reals[width]:
    # A mantissa from √½ to √2, once denormal numbers have been raised.
    var is_tiny = x.lt(1e-30)
    var raised = bitcast[bits, width](is_tiny.select(x * 18446744073709551616.0, x))
    var exponent = (raised - bitcast[bits, 1](Real(0.7071067811865476))) >> Scalar[bits](MANTISSA)
    var mantissa = bitcast[real, width](raised - (exponent << Scalar[bits](MANTISSA)))
    var twos = exponent.cast[real]() - is_tiny.select(Reals[width](64), 0)
    var ratio = (mantissa - 1) / (mantissa + 1)
    var series = 2 * odd_series[11 if IS_DOUBLE else 5](ratio, ratio * ratio)
    var result = fma(twos, LN2_HIGH, fma(twos, LN2_LOW, series))
    var unusual = x.eq(0).select(Reals[width](-inf[real]()), x.lt(0).select(Reals[width](nan[real]()), x))
    return (x.gt(0) & x.lt(inf[real]())).select(result, unusual)


@always_inline
def root[width: SIMDLength](x: Reals[width]) -> Reals[width]:
    comptime if is_nvidia_gpu():
        return llvm_intrinsic["llvm.sqrt", Reals[width], has_side_effect=False](x)
    else:
        return sqrt(x)


@always_inline
def erf[width: SIMDLength](x: Reals[width]) -> Reals[width]:
    comptime if IS_DOUBLE:
        # A series whose terms all have one sign.
        var near = x.clamp(-6, 6)
        var sum = Reals[width](1)
        for n in range(120, 0, -1):
            sum = fma(sum, 2 * near * near / Real(2 * n + 1), 1)
        return isnan(x).select(x, (1.1283791670955126 * near * exp(-near * near) * sum).clamp(-1, 1))
    else:
        # The ratio of polynomials that `baselines/src/vector/erf.rs` has.
        var near = x.clamp(-3.92, 3.92)
        var s = near * near
        var above = 1.1283791 + s * (0.19040696 + s * (0.052748792 + s * (3.7656394e-3 + s * (2.8488343e-4 + s * 2.0500863e-6))))
        var below = 1 + s * (0.5020765 + s * (0.11410932 + s * (0.014969261 + s * (1.1625413e-3 + s * 3.809174e-5))))
        return isnan(x).select(x, (near * above / below).clamp(-1, 1))


@always_inline
def sine_of_rest[width: SIMDLength](x: Reals[width], half_turns: Reals[width]) -> Reals[width]:
    """Gives sin(x − half_turns · π), where the difference is at most a quarter turn."""
    var rest = fma(half_turns, -Real(pi), x)
    comptime if IS_DOUBLE:
        rest = fma(half_turns, 2.9947698097183397e-33, fma(half_turns, -1.2246467991473532e-16, rest))
    else:
        rest = fma(half_turns, 3.4302490200117637e-15, fma(half_turns, 8.742277657347586e-08, rest))
    var sum = Reals[width](0)
    comptime for n in range(23 if IS_DOUBLE else 15, 1, -2):
        comptime factor = reciprocal_factorial(n).cast[real]()
        sum = -rest * rest * (sum + factor)
    return fma(sum, rest, rest)


@always_inline
def sign_of_power[width: SIMDLength](n: Reals[width]) -> Reals[width]:
    """(−1)ⁿ."""
    return 1 - 2 * (n - 2 * floor(n / 2))


@always_inline
def sin[width: SIMDLength](x: Reals[width]) -> Reals[width]:
    var n = floor(fma(x, 1 / pi, 0.5))
    return sign_of_power(n) * sine_of_rest(x, n)


@always_inline
def cos[width: SIMDLength](x: Reals[width]) -> Reals[width]:
    var n = floor(x * (1 / pi))
    return -sign_of_power(n) * sine_of_rest(x, n + 0.5)


@always_inline
def atan[width: SIMDLength](x: Reals[width]) -> Reals[width]:
    # Measured from the nearest of 0, π/4 and π/2, the angle's tangent is at most √2 − 1.
    var size = abs(x)
    var is_steep = size.gt(2.414213562373095)
    var is_middling = size.gt(0.414213562373095)
    var rise = is_steep.select(Reals[width](-1), is_middling.select(size - 1, size))
    var run = is_steep.select(size, is_middling.select(size + 1, 1))
    var start = is_steep.select(Reals[width](pi / 2), is_middling.select(Reals[width](pi / 4), 0))
    var slope = rise / run
    return copysign(start + odd_series[21 if IS_DOUBLE else 9](slope, -slope * slope), x)


@always_inline
def to_int[width: SIMDLength](x: Reals[width]) -> Ints[width]:
    """Rounds toward zero, and saturates."""
    var is_small = abs(x).lt(9223372036854775808.0)
    var beyond = x.gt(0).select(Ints[width](Int64.MAX), x.lt(0).select(Ints[width](Int64.MIN), 0))
    return is_small.select(is_small.select(x, 0).cast[int64](), beyond)


@always_inline
def floored_div[width: SIMDLength](a: Ints[width], b: Ints[width]) -> Ints[width]:
    var is_usual = b.ne(0) & b.ne(-1)
    return is_usual.select(a // is_usual.select(b, 1), a * b)


@always_inline
def floored_mod[width: SIMDLength](a: Ints[width], b: Ints[width]) -> Ints[width]:
    return b.eq(0).select(b, a - floored_div(a, b) * b)


@always_inline
def larger[dtype: DType, width: SIMDLength](a: SIMD[dtype, width], b: SIMD[dtype, width]) -> SIMD[dtype, width]:
    """NaN if either is, as in NumPy. `max` would give the other."""
    return (a.gt(b) | isnan(a)).select(a, b)


@always_inline
def smaller[dtype: DType, width: SIMDLength](a: SIMD[dtype, width], b: SIMD[dtype, width]) -> SIMD[dtype, width]:
    return (a.lt(b) | isnan(a)).select(a, b)


@always_inline
def ordered[dtype: DType, width: SIMDLength](pattern: SIMD[dtype, width]) -> SIMD[dtype, width]:
    """A float's bits as an integer of the same order. Negative floats count downward."""
    return pattern.lt(0).select(pattern ^ Scalar[dtype].MAX, pattern)


@always_inline
def rank_of[width: SIMDLength](score: Reals[width]) -> Ints[width]:
    return ordered(bitcast[bits, width](score.eq(0).select(Reals[width](0), score))).cast[int64]()


@always_inline
def key_of[width: SIMDLength](score: Reals[width], id: Ints[width]) -> Ints[width]:
    """A larger key has a higher score, or the same score and an earlier position."""
    return rank_of(score) << 32 | (~id & 0xFFFFFFFF)


@always_inline
def id_of[width: SIMDLength](key: Ints[width]) -> Ints[width]:
    return ~key & 0xFFFFFFFF


@always_inline
def score_of[width: SIMDLength](key: Ints[width]) -> Reals[width]:
    return bitcast[real, width](ordered((key >> 32).cast[bits]()))
