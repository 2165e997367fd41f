def $NAME($PARAMETERS, n: Numbers[$COUNT]):
$BODY

@export
def launch_$NAME(launch: Handle[Launch]) abi("C") -> Int:
    ref it = launch[]
    var status = it.wait()
    $NAME($ADDRESSES, it.numbers[$COUNT]())
    return status
