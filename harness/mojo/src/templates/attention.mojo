# Attention over at most a block's threads of keys. A team takes a query, and each lane a key. Then the
# lanes share the answer's columns, and where those are few, the keys too.


trait AttentionStage(ProductStage, StageWithPasses):
    def value(self, batch: Index, key: Index, column: Index) -> Real:
        ...


@always_inline
def attention[
    passes: Int, maxima: Int, width: SIMDLength
](
    stage: Some[AttentionStage],
    block: Index,
    *,
    teams: Teams,
    rows: Index,
    m: Index,
    depth: Index,
    keys: Index,
    columns: Index,
    column_bits: Index,
):
    var scores = Private[Real]()
    for thread in threads():
        var row = teams.row(block, thread)
        var sums = Reals[width](0)
        if row < rows and teams.lane(thread) < keys:
            var query = stage.left_start(row // m, row % m)
            var key = stage.right_start(row // m, teams.lane(thread))
            for k in range(0, Int(depth), width):
                sums = fma(stage.left[width](query, Index(k)), stage.right[width](key, Index(k)), sums)
        scores.set(thread, sums.reduce_add())

    var across = reduce_across[passes, maxima, 1](stage, block, teams, rows, keys, scores)
    var weights = shared[Real, THREADS]()
    for thread in threads():
        var row = teams.row(block, thread)
        var key = teams.lane(thread)
        if row < rows and key < keys:
            weights[unsafe_offset = Int(thread)] = stage.cell[passes](row, key, scores[thread], across[thread])
    sync()

    var of_column = Teams(teams.lane_bits - column_bits, column_bits)
    var partials = Private[Partial[SUM, real]]()
    for first in range(0, Int(columns), 1 << Int(column_bits)):
        for thread in threads():
            var row = teams.row(block, thread)
            var column = Index(first) + (thread & ((1 << column_bits) - 1))
            var sum = Real(0)
            if row < rows and column < columns:
                var own = weights.unsafe_offset(Int(thread - teams.lane(thread)))
                var key = of_column.lane(thread)
                while key < keys:
                    comptime for _ in range(2 * AT_ONCE):
                        var value = stage.value(row // m, min(key, keys - 1), column)
                        sum += own[unsafe_offset = Int(key)] * value if key < keys else 0
                        key += of_column.lanes()
            partials.set(thread, {sum, 0})
        of_column.join(partials)
        for thread in threads():
            var row = teams.row(block, thread)
            var column = Index(first) + (thread & ((1 << column_bits) - 1))
            if row < rows and column < columns and of_column.lane(thread) == 0:
                stage.finish(row, column, partials[thread].value)
