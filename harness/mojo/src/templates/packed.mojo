# Weights in formats of their own. `format.rs` and `blocks.rs` define the layouts.

comptime Floats[width: SIMDLength] = SIMD[DType.float32, width]


@always_inline
def half_at(bytes: Bytes, offset: Index) -> Float32:
    return element_at[DType.float16](bytes, offset // 2).cast[DType.float32]()


@always_inline
def codes_at[width: SIMDLength](bytes: Bytes, offset: Index) -> SIMD[DType.uint32, width]:
    """A byte for each lane. A block is aligned to only two bytes."""
    return element_at[DType.uint8, width, min(width, 2)](bytes, offset).cast[DType.uint32]()


@always_inline
def fields[bits: Int, width: SIMDLength](bytes: Bytes, at: Index) -> Floats[width]:
    comptime word = DType.uint16 if bits * width > 8 else DType.uint8
    comptime in_word = Index(8 * size_of[word]() // bits)
    var all = SIMD[DType.uint32, width](Index(element_at[word](bytes, at // in_word)))
    var shifts = spaced[width](at % in_word * Index(bits), Index(bits))
    return ((all >> shifts) & Index((1 << bits) - 1)).cast[DType.float32]()


@always_inline
def q4_k[width: SIMDLength](bytes: Bytes, at: Index) -> Floats[width]:
    var block = at // 256 * 144
    var group = at % 256 // 32
    var head = element_at[DType.uint32, 4](bytes, block // 4)
    # The last four groups have their low bits in the last word, and the rest above the first four's.
    var shift = group % 4 * 8
    var scale = head[1] >> shift & 63
    var minimum = head[2] >> shift & 63
    if group >= 4:
        scale = (head[3] >> shift & 15) | (head[1] >> (shift + 2) & 48)
        minimum = (head[3] >> (shift + 4) & 15) | (head[2] >> (shift + 2) & 48)
    var codes = element_at[DType.uint8, width](bytes, block + 16 + group // 2 * 32 + at % 32)
    var code = (codes.cast[DType.uint32]() >> (group % 2 * 4) & 15).cast[DType.float32]()
    var factors = bitcast[DType.float16, 2](head[0]).cast[DType.float32]()
    return code * (factors[0] * Float32(scale)) - factors[1] * Float32(minimum)


@always_inline
def q6_k[width: SIMDLength](bytes: Bytes, at: Index) -> Floats[width]:
    var block = at // 256 * 210
    var part = at % 256 // 128
    var low = codes_at[width](bytes, block + 64 * part + at % 64) >> (at % 128 // 64 * 4) & 15
    var high = codes_at[width](bytes, block + 128 + 32 * part + at % 32) >> (at % 128 // 32 * 2) & 3
    var scale = Float32(element_at[DType.int8](bytes, block + 192 + at % 256 // 16))
    return ((low | high << 4).cast[DType.float32]() - 32) * (half_at(bytes, block + 208) * scale)


@always_inline
def unpacked[packing: StaticString, width: SIMDLength](bytes: Bytes, at: Index) -> Floats[width]:
    comptime if packing == "int4":
        return fields[4, width](bytes, at) - 8
    elif packing == "ternary":
        return fields[2, width](bytes, at) - 1
    elif packing == "bf16":
        return bitcast[DType.float32, width](element_at[DType.uint16, width](bytes, at).cast[DType.uint32]() << 16)
    elif packing == "q8_0":
        var block = at // 32 * 34
        var codes = element_at[DType.int8, width, min(width, 2)](bytes, block + 2 + at % 32)
        return codes.cast[DType.float32]() * half_at(bytes, block)
    elif packing == "q4_0":
        var block = at // 32 * 18
        var codes = codes_at[width](bytes, block + 2 + at % 16) >> (at % 32 // 16 * 4) & 15
        return (codes.cast[DType.float32]() - 8) * half_at(bytes, block)
    elif packing == "q4_k":
        return q4_k[width](bytes, at)
    else:
        comptime assert packing == "q6_k"
        return q6_k[width](bytes, at)
