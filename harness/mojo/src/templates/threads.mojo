# Blocks and threads, written once for a GPU and for the CPU.
#
# Work between two barriers stands in `for thread in threads()`. On a GPU that loop has one turn,
# for the thread that runs it. The CPU takes every thread in turn, so the loop's end is its barrier.

from max.gpu import MAX_THREADS_PER_BLOCK_METADATA, block_idx, thread_idx
from max.gpu.sync import barrier
from std.memory import AddressSpace, unsafe_stack_allocation
from std.utils import StaticTuple

comptime THREADS = 256
# The threads that one caller runs.
comptime SLOTS = 1 if ON_GPU else THREADS
comptime Index = UInt32
comptime Numbers[count: Int] = StaticTuple[UInt32, count]
comptime SHARED = AddressSpace.SHARED if ON_GPU else AddressSpace.GENERIC
comptime Shared[T: AnyType] = Pointer[T, MutUntrackedOrigin, address_space=SHARED]


@fieldwise_init
struct Turns(ImplicitlyCopyable):
    var first: Index
    var left: Index

    @always_inline
    def __iter__(self) -> Self:
        return self

    @always_inline
    def __next__(mut self) raises StopIteration -> Index:
        if self.left == 0:
            raise StopIteration()
        self.first += 1
        self.left -= 1
        return self.first - 1


@always_inline
def blocks(first: Index, count: Index) -> Turns:
    comptime if ON_GPU:
        return Turns(first + Index(block_idx.x), 1)
    else:
        return Turns(first, count)


@always_inline
def threads() -> Turns:
    comptime if ON_GPU:
        return Turns(Index(thread_idx.x), 1)
    else:
        return Turns(0, THREADS)


@always_inline
def sync():
    comptime if ON_GPU:
        barrier()


@always_inline
def shared[T: AnyType, count: Int]() -> Shared[T]:
    return unsafe_stack_allocation[count, T, alignment=32, address_space=SHARED]()


struct Private[T: TrivialRegisterPassable, count: Int = 1]:
    """What each thread keeps from one barrier to the next: `count` values, at first undefined."""

    var values: Array[Self.T, Self.count * SLOTS]

    @always_inline
    def __init__(out self):
        self.values = {uninitialized = True}

    @always_inline
    def __getitem__(self, thread: Index, nth: Int = 0) -> Self.T:
        return self.values.unsafe_get(nth + Int(thread) % SLOTS * Self.count)

    @always_inline
    def set(mut self, thread: Index, nth: Int, value: Self.T):
        self.values.unsafe_get(nth + Int(thread) % SLOTS * Self.count) = value

    @always_inline
    def set(mut self, thread: Index, value: Self.T):
        self.set(thread, 0, value)


@always_inline
def quotient(dividend: Index, multiplier: Index, shift: Index) -> Index:
    """Divides by a size that is no constant. The host has worked out its reciprocal."""
    return Index((UInt64(dividend) * UInt64(multiplier)) >> UInt64(shift))
