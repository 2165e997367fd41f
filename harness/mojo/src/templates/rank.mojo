# Lists the `best` largest of a row's elements, a block to a row. Each thread offers the largest of its
# own. In each round the block takes the largest offer, and its owner makes another.
#
# The elements are keys. Those of f64 are scores, and their positions are listed.

comptime Offer = Partial[ARGMAX, int64]


@always_inline
def offers_below[
    dtype: DType
](stage: Some[StageWithBody], row: Index, thread: Index, length: Index, ceiling: Offer) -> Tuple[Offer, Offer]:
    """A thread's two largest. With one to spare, it seldom has to look again."""
    var best = Offer()
    var spare = Offer()
    var at = thread
    while at < length:
        comptime for _ in range(2 * AT_ONCE if ON_GPU else 1):
            var element = stage.element[dtype, 1](row, min(at, length - 1))
            var next = Offer(element.cast[int64]() if dtype == int64 else rank_of(element.cast[real]()), at)
            next = next if (at < length) & (ceiling.beats(next) | (ceiling.at == Index.MAX)) else Offer()
            spare = spare.join(best if next.beats(best) else next)
            best = best.join(next)
            at += THREADS
    return (best, spare)


@always_inline
def rank[dtype: DType](stage: Some[StageWithBody], row: Index, *, teams: Teams, length: Index, best: Index):
    var own = Private[Offer, 2]()
    var taken = Private[Offer]()
    var in_hand = Private[Index]()
    for thread in threads():
        taken.set(thread, Offer())
        in_hand.set(thread, 0)
    for nth in range(Int(best)):
        for thread in threads():
            if in_hand[thread] == 0:
                var first, second = offers_below[dtype](stage, row, thread, length, taken[thread])
                own.set(thread, 0, first)
                own.set(thread, 1, second)
                in_hand.set(thread, 2)
            taken.set(thread, own[thread, 0])
        teams.join(taken)
        for thread in threads():
            var winner = taken[thread]
            if thread == 0:
                stage.finish(row, Index(nth), winner.value if dtype == int64 else Int64(winner.at))
            if winner.at == own[thread, 0].at:
                own.set(thread, 0, own[thread, 1])
                in_hand.set(thread, in_hand[thread] - 1)
