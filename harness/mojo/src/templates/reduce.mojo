# Reduces each of `rows` rows of `length` elements to one.

# A lane sums this many vectors at a time. Alike terms would all round the same way in a long sum.
comptime RUN = 128


@always_inline
def reduce[
    function: Int, dtype: DType, width: SIMDLength
](stage: Some[StageWithBody], block: Index, *, teams: Teams, rows: Index, length: Index):
    var partials = Private[Partial[function, dtype]]()
    var step = teams.lanes() * Index(width)
    for thread in threads():
        var row = teams.row(block, thread)
        var total = Partial[function, dtype]()
        var column = teams.lane(thread) * Index(width)
        while row < rows and column < length:
            var end = min(column + RUN * step, length)
            var run = Partial[function, dtype]()
            comptime if AT_ONCE > 1:
                while column + Index(AT_ONCE - 1) * step < end:
                    comptime for _ in range(AT_ONCE):
                        run = run.fold(stage.element[dtype, width](row, column), column)
                        column += step
            while column < end:
                run = run.fold(stage.element[dtype, width](row, column), column)
                column += step
            total = total.join(run)
        partials.set(thread, total)

    teams.join(partials)
    for thread in threads():
        var row = teams.row(block, thread)
        if teams.lane(thread) == 0 and row < rows:
            comptime if function == ARGMAX:
                stage.finish(row, 0, Int64(partials[thread].at))
            else:
                stage.finish(row, 0, partials[thread].value)
