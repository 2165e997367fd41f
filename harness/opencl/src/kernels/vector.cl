// `vector_t` holds WIDTH floats.

#if WIDTH == 1
typedef float vector_t;
#else
typedef JOINED(float, WIDTH) vector_t;
#endif
