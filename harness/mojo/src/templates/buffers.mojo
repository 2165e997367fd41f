# A stage's arrays, in any format. A vector is `width` neighbours, and starts at a multiple of that.

from std.math import iota
from std.memory import bitcast
from std.sys import size_of

comptime int64 = DType.int64
comptime Real = Scalar[real]
comptime Reals[width: SIMDLength] = SIMD[real, width]
comptime Ints[width: SIMDLength] = SIMD[int64, width]
comptime Bytes = Pointer[UInt8, MutUntrackedOrigin]
# Every buffer starts at a multiple of 16 bytes.
comptime aligned[dtype: DType, width: SIMDLength]: Int = min(Int(width) * size_of[dtype](), 16)


@fieldwise_init
struct Input[stored: DType, packing: StaticString = ""](TrivialRegisterPassable):
    """An array that no thread writes while the kernel runs."""

    var bytes: Bytes

    @always_inline
    def vector[dtype: DType, width: SIMDLength](self, at: Index) -> SIMD[dtype, width]:
        comptime if Self.packing == "":
            return element_at[Self.stored, width](self.bytes, at).cast[dtype]()
        else:
            return unpacked[Self.packing, width](self.bytes, at).cast[dtype]()

    @always_inline
    def repeated[dtype: DType, width: SIMDLength](self, at: Index) -> SIMD[dtype, width]:
        return SIMD[dtype, width](self.vector[dtype, 1](at))

    @always_inline
    def gathered[dtype: DType, width: SIMDLength](self, at: SIMD[DType.uint32, width]) -> SIMD[dtype, width]:
        var all = SIMD[dtype, width]()
        comptime for lane in range(width):
            all[lane] = self.vector[dtype, 1](at[lane])
        return all


@fieldwise_init
struct Output[stored: DType](TrivialRegisterPassable):
    var bytes: Bytes

    @always_inline
    def previous[dtype: DType, width: SIMDLength](self, at: Index) -> SIMD[dtype, width]:
        var elements = self.bytes.unsafe_bitcast[Scalar[Self.stored]]()
        return elements.unsafe_load[width=width, alignment = aligned[Self.stored, width]](Int(at)).cast[dtype]()

    @always_inline
    def store[dtype: DType, width: SIMDLength](self, at: Index, values: SIMD[dtype, width]):
        var elements = self.bytes.unsafe_bitcast[Scalar[Self.stored]]()
        elements.unsafe_store[alignment = aligned[Self.stored, width]](Int(at), values.cast[Self.stored]())


@always_inline
def element_at[
    dtype: DType, width: SIMDLength = 1, alignment: Int = aligned[dtype, width]
](bytes: Bytes, at: Index) -> SIMD[dtype, width]:
    var elements = bytes.unsafe_bitcast[Scalar[dtype]]()
    return elements.unsafe_load[width=width, alignment=alignment, invariant=ON_GPU](Int(at))


@always_inline
def spaced[width: SIMDLength](first: Index, stride: Index) -> SIMD[DType.uint32, width]:
    return iota[DType.uint32, width]() * stride + first


@always_inline
def clamped[width: SIMDLength](ids: Ints[width], last: Index) -> SIMD[DType.uint32, width]:
    return ids.clamp(0, Int64(last)).cast[DType.uint32]()


@always_inline
def constant[dtype: DType, width: SIMDLength](low: UInt32, high: UInt32 = 0) -> SIMD[dtype, width]:
    comptime if dtype == DType.float32:
        return SIMD[dtype, width](bitcast[dtype, 1](low))
    else:
        return SIMD[dtype, width](bitcast[dtype, 1](UInt64(high) << 32 | UInt64(low)))


trait Stage:
    def finish[dtype: DType, width: SIMDLength](self, row: Index, column: Index, head: SIMD[dtype, width]):
        """Does the elementwise work on some cells of the grid, and stores them."""
        ...


trait StageWithBody(Stage):
    def element[dtype: DType, width: SIMDLength](self, row: Index, column: Index) -> SIMD[dtype, width]:
        """Some cells of the grid that the head combines."""
        ...
