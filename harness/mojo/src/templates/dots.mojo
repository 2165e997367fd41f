# A product of very few rows, whose operands both lie along k, as a model's weights do. Each result is a
# reduction of its own, so that the weights go straight from memory into the sums.


@fieldwise_init
struct InnerProducts[Product: ProductStage & TrivialRegisterPassable](StageWithBody, TrivialRegisterPassable):
    """A row for each result. Those of one column are neighbours, so that it is read from memory once."""

    var product: Self.Product
    var m: Index
    var n: Index

    @always_inline
    def element[dtype: DType, width: SIMDLength](self, row: Index, column: Index) -> SIMD[dtype, width]:
        var batch = row // self.m // self.n
        var left = self.product.left[width](self.product.left_start(batch, row % self.m), column)
        var right = self.product.right[width](self.product.right_start(batch, row // self.m % self.n), column)
        return (left * right).cast[dtype]()

    @always_inline
    def finish[dtype: DType, width: SIMDLength](self, row: Index, column: Index, head: SIMD[dtype, width]):
        self.product.finish(row // self.m // self.n * self.m + row % self.m, row // self.m % self.n, head)
