# A device, its memory and its graphs, for the host's side of a session. It has no kernel, so one
# build serves every target.

from max.gpu.host import DeviceAttribute, DeviceGraph, DeviceGraphBuilder, HostBuffer

comptime Context = Handle[DeviceContext]
comptime Reply = Handle[UInt8]
# The host's function that enqueues commands: it takes the caller's word, a context and a branch.
comptime Enqueue = def(Int, Int, Int) thin abi("C") -> Int


def api_name(api: Int) -> String:
    var names: List[String] = ["cpu", "cuda", "hip", "metal"]
    return names[api]


def release[T: Deinitable](handle: Handle[T]):
    handle.unsafe_deinit_pointee()
    handle.unsafe_free()


@export
def count_devices(api: Int) abi("C") -> Int:
    return DeviceContext.number_of_devices(api=api_name(api))


@export
def open_device(reply: Reply, api: Int, index: Int) abi("C") -> Int:
    try:
        return boxed(DeviceContext(index, api=api_name(api)))
    except error:
        return failed(reply, error)


@export
def describe_card(reply: Reply, context: Context) abi("C") -> Int:
    """Replies with a line for each fact."""
    try:
        ref card = context[]
        var units = card.get_attribute(DeviceAttribute.MULTIPROCESSOR_COUNT)
        var memory = card.get_memory_info()[1]
        var largest = card.max_single_alloc_size()
        say(reply, String(card.name(), card.arch_name(), units, memory, largest, sep="\n"))
        return 1
    except error:
        return failed(reply, error)


@export
def synchronize(reply: Reply, context: Context) abi("C") -> Int:
    try:
        context[].synchronize()
        return 1
    except error:
        return failed(reply, error)


@export
def allocate(reply: Reply, context: Context, bytes: Int) abi("C") -> Int:
    try:
        return boxed(context[].create_buffer_sync[DType.uint8](bytes))
    except error:
        return failed(reply, error)


@export
def first_bytes(reply: Reply, memory: Handle[Memory], bytes: Int) abi("C") -> Int:
    try:
        return boxed(memory[].create_sub_buffer[DType.uint8](0, bytes))
    except error:
        return failed(reply, error)


@export
def lend(context: Context, pinned: Handle[UInt8], bytes: Int) abi("C") -> Int:
    """Pinned memory as a kernel's buffer, where the device shares the host's addresses."""
    return boxed(Memory(context[], pinned, bytes, owning=False))


@export
def release_memory(memory: Handle[Memory]) abi("C"):
    release(memory)


@export
def allocate_pinned(reply: Reply, context: Context, bytes: Int, address: Handle[Int]) abi("C") -> Int:
    try:
        var pinned = context[].enqueue_create_host_buffer[DType.uint8](bytes)
        context[].synchronize()
        address[] = Int(pinned.unsafe_ptr())
        return boxed(pinned^)
    except error:
        return failed(reply, error)


@export
def release_pinned(pinned: Handle[HostBuffer[DType.uint8]]) abi("C"):
    release(pinned)


@export
def upload(reply: Reply, context: Context, memory: Handle[Memory], host: Handle[UInt8]) abi("C") -> Int:
    try:
        context[].enqueue_copy(memory[], host)
        return 1
    except error:
        return failed(reply, error)


@export
def read_back(reply: Reply, context: Context, memory: Handle[Memory], host: Handle[UInt8]) abi("C") -> Int:
    try:
        context[].enqueue_copy(host, memory[])
        return 1
    except error:
        return failed(reply, error)


@export
def record_graph(
    reply: Reply,
    context: Context,
    branches: Int,
    enqueue: Enqueue,
    caller: Int,
) abi("C") -> Int:
    """`enqueue` gets a context for each branch, which records in order. The branches run at once."""

    def build(mut builder: DeviceGraphBuilder) raises {imm}:
        for branch in range(branches):
            var recording = builder.recording_context()
            var is_recorded = enqueue(caller, Int(Pointer(to=recording)), branch)
            _ = recording^
            if is_recorded == 0:
                raise Error("a command could not be recorded")

    try:
        return boxed(DeviceGraph.create(context[], build))
    except error:
        return failed(reply, error)


@export
def time_commands(reply: Reply, context: Context, enqueue: Enqueue, caller: Int) abi("C") -> Int:
    """One more than the nanoseconds that they take by the device's timer."""

    def run(stream: DeviceContext) raises {imm}:
        if enqueue(caller, Int(context), 0) == 0:
            raise Error("a command could not be enqueued")

    try:
        return 1 + context[].execution_time(run, 1)
    except error:
        return failed(reply, error)


@export
def replay_graph(reply: Reply, graph: Handle[DeviceGraph]) abi("C") -> Int:
    try:
        graph[].replay()
        return 1
    except error:
        return failed(reply, error)


@export
def release_graph(graph: Handle[DeviceGraph]) abi("C"):
    release(graph)
