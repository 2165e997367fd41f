// `vector_t` holds WIDTH numbers, and LOAD_VECTOR takes them from an aligned operand.

#if WIDTH == 1
typedef real vector_t;
#define LOAD_VECTOR(space, pointer) LOAD_ONE(pointer)
#else
typedef JOINED(REAL, WIDTH) vector_t;
#if HALVES
#define LOAD_VECTOR(space, pointer) JOINED(widened, WIDTH)(*(space const JOINED(ushort, WIDTH) *)(pointer))
#else
#define LOAD_VECTOR(space, pointer) (*(space const vector_t *)(pointer))
#endif
#endif
