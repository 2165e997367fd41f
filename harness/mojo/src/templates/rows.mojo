# Row-wise work, such as a norm or a softmax. Each pass computes a row's cells again from their inputs,
# which are in cache by then, and from the results of the passes before.


trait StageWithPasses(Stage):
    def cell[
        nth_pass: Int, width: SIMDLength, passes: Int
    ](self, row: Index, column: Index, head: Reals[width], across: StaticTuple[Real, passes]) -> Reals[width]:
        """What a pass reduces; or after the last, the cells' results."""
        ...


@always_inline
def reduce_across[
    passes: Int, maxima: Int, width: SIMDLength
](
    stage: Some[StageWithPasses], block: Index, teams: Teams, rows: Index, length: Index, heads: Private[Real]
) -> Private[StaticTuple[Real, passes]]:
    """Each pass's result, for each thread's row. A pass with a bit in `maxima` is a maximum, and no sum."""
    var across = Private[StaticTuple[Real, passes]]()
    for thread in threads():
        across.set(thread, StaticTuple[Real, passes](fill=0))
    comptime for nth in range(passes):
        comptime function = MAX if maxima >> nth & 1 else SUM
        var partials = Private[Partial[function, real]]()
        for thread in threads():
            var row = teams.row(block, thread)
            var partial = Partial[function, real]()
            var column = teams.lane(thread) * Index(width)
            while row < rows and column < length:
                var cells = stage.cell[nth](row, column, Reals[width](heads[thread]), across[thread])
                partial = partial.fold(cells, column)
                column += teams.lanes() * Index(width)
            partials.set(thread, partial)
        teams.join(partials)
        for thread in threads():
            var results = across[thread]
            results[nth] = partials[thread].value
            across.set(thread, results)
    return across^


@always_inline
def row_wise[
    passes: Int, maxima: Int, width: SIMDLength
](stage: Some[StageWithPasses], block: Index, *, teams: Teams, rows: Index, length: Index):
    var no_heads = Private[Real]()
    for thread in threads():
        no_heads.set(thread, 0)
    var across = reduce_across[passes, maxima, width](stage, block, teams, rows, length, no_heads)
    for thread in threads():
        var row = teams.row(block, thread)
        var column = teams.lane(thread) * Index(width)
        while row < rows and column < length:
            stage.finish(row, column, stage.cell[passes](row, column, Reals[width](), across[thread]))
            column += teams.lanes() * Index(width)
