# A team is the threads of a block that share a row. Each is a lane, and folds a part of the row.
#
# Lanes are joined through shared memory. Mojo 1.2 cannot compile a warp's shuffles for sm_61.

comptime SUM = 0
comptime MAX = 1
comptime ARGMAX = 2


@fieldwise_init
struct Partial[function: Int, dtype: DType](TrivialRegisterPassable):
    var value: Scalar[Self.dtype]
    var at: Index

    @always_inline
    def __init__(out self):
        """That of no elements."""
        self.value = 0 if Self.function == SUM else Scalar[Self.dtype].MIN
        self.at = Index.MAX

    @always_inline
    def beats(self, other: Self) -> Bool:
        """NaN is the largest, and of equal elements the first."""
        var is_nan = isnan(self.value)
        var other_is_nan = isnan(other.value)
        var is_tie = self.value.eq(other.value) | (is_nan & other_is_nan)
        return Bool(self.value.gt(other.value) | (is_nan & ~other_is_nan) | (is_tie & self.at.lt(other.at)))

    @always_inline
    def join(self, other: Self) -> Self:
        comptime if Self.function == SUM:
            return Self(self.value + other.value, 0)
        elif Self.function == MAX:
            return Self(larger(self.value, other.value), 0)
        else:
            return other if other.beats(self) else self

    @always_inline
    def fold[width: SIMDLength](self, values: SIMD[Self.dtype, width], first: Index) -> Self:
        var all = Self(values[0], first)
        comptime for lane in range(1, width):
            all = all.join(Self(values[lane], first + Index(lane)))
        return self.join(all)


@fieldwise_init
struct Teams(TrivialRegisterPassable):
    """A team has 2^`lane_bits` lanes, which are 2^`apart_bits` threads apart."""

    var lane_bits: Index
    var apart_bits: Index

    @always_inline
    def lanes(self) -> Index:
        return 1 << self.lane_bits

    @always_inline
    def lane(self, thread: Index) -> Index:
        return thread >> self.apart_bits & (self.lanes() - 1)

    @always_inline
    def row(self, block: Index, thread: Index) -> Index:
        var within = thread >> (self.lane_bits + self.apart_bits) << self.apart_bits
        return block * (THREADS >> self.lane_bits) + within + (thread & ((1 << self.apart_bits) - 1))

    @always_inline
    def join[function: Int, dtype: DType](self, mut partials: Private[Partial[function, dtype]]):
        """Leaves each lane with its whole team's result. Every thread of the block must call it."""
        if self.lane_bits == 0:
            return
        var all = shared[Partial[function, dtype], THREADS]()
        for thread in threads():
            all[unsafe_offset = Int(thread)] = partials[thread]
        var reach = self.lanes() // 2
        while reach > 0:
            sync()
            for thread in threads():
                if self.lane(thread) < reach:
                    var other = all[unsafe_offset = Int(thread + (reach << self.apart_bits))]
                    partials.set(thread, partials[thread].join(other))
                    all[unsafe_offset = Int(thread)] = partials[thread]
            reach //= 2
        sync()
        for thread in threads():
            partials.set(thread, all[unsafe_offset = Int(thread - (self.lane(thread) << self.apart_bits))])
        sync()


# So many loads of a lane are started together, and wait for memory together.
comptime AT_ONCE = 4 if ON_GPU else 1
comptime WHOLE_BLOCK = Teams(8, 0)
