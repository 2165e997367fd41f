@__llvm_metadata(MAX_THREADS_PER_BLOCK_METADATA=StaticTuple[Int32, 1](THREADS))
@__llvm_metadata(`nvvm.minctasm`=SIMDLength(2))
def $NAME($PARAMETERS, n: Numbers[$COUNT]):
$BODY

@export
def launch_$NAME(launch: Handle[Launch]) abi("C") -> Int:
    ref it = launch[]
    return it.enqueue[$NAME]($BUFFERS, it.numbers[$COUNT]())
