# One launch of a kernel, as the host asks for it.

from std.builtin.device_passable import DevicePassable


struct Launch:
    var reply: Handle[UInt8]
    var context: Handle[DeviceContext]
    # The kernel as the driver holds it. It is 0 until the first launch, which may have no blocks.
    var loaded: Handle[Int]
    var buffers: Handle[Handle[Memory]]
    var words: Handle[UInt32]
    var blocks: Int

    def buffer(self, nth: Int) -> Memory:
        return self.buffers[unsafe_offset=nth][]

    def numbers[count: Int](self) -> Numbers[count]:
        return self.words.unsafe_bitcast[Numbers[count]]()[]

    @no_inline
    def address(self, nth: Int) -> Bytes:
        return Bytes(unsafe_from_address=Int(self.buffer(nth).unsafe_ptr()))

    @no_inline
    def wait(self) -> Int:
        """The CPU runs a kernel at once, so the copies before it must have ended."""
        try:
            self.context[].synchronize()
            return 1
        except error:
            return failed(self.reply, error)

    def enqueue[
        Declared: TypeList[Trait=AnyType, ...], //, kernel: def(* args: * Declared) thin -> None, *Given: DevicePassable
    ](self, *arguments: *Given) -> Int:
        try:
            ref context = self.context[]
            if self.loaded[] == 0:
                self.loaded[] = boxed(context.compile_function[kernel]())
            if self.blocks > 0:
                comptime Function = type_of(context.compile_function[kernel]())
                ref function = Handle[Function](unsafe_from_address=self.loaded[])[]
                context.enqueue_function(function, *arguments, grid_dim=self.blocks, block_dim=THREADS)
            return 1
        except error:
            return failed(self.reply, error)
