# Kernels that belong to no program.


@always_inline
def warm_up(block: Index, results: Output[DType.uint32], *, turns: Index):
    """Arithmetic that no compiler can shorten. With no turns it is a split call's empty kernel."""
    for thread in threads():
        if turns > 0:
            var x = block * THREADS + thread + 1
            for turn in range(Int(turns)):
                x = (x ^ (x >> 7)) * 2654435761 + Index(turn)
            results.store(block * THREADS + thread, x)


@always_inline
def proof(block: Index, results: Output[DType.uint32], *, count: Index):
    """Each element names the block and the thread that computed it."""
    for thread in threads():
        var at = block * THREADS + thread
        if at < count:
            results.store(4 * at, SIMD[DType.uint32, 4](block, thread, THREADS, at * 2654435761))


@always_inline
def fill(block: Index, results: Output[DType.uint32], *, count: Index, pattern: UInt32):
    for thread in threads():
        if block * THREADS + thread < count:
            results.store(block * THREADS + thread, pattern)


@always_inline
def copy(block: Index, source: Input[DType.uint32], results: Output[DType.uint32], *, count: Index):
    """From pinned memory, a short copy ends sooner this way than by the card's copy engine."""
    for thread in threads():
        var at = 4 * (block * THREADS + thread)
        if at < count:
            results.store(at, source.vector[DType.uint32, 4](at))
