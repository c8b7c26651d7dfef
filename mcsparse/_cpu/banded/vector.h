/* The SIMD register of the target, in the vector syntax of GCC and Clang: only what Cython has no
   word for. REAL_BYTES, 4 or 8, sets the precision. */
#include <float.h>
#include <math.h>
#include <stdint.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#define LANES (VECTOR_BYTES / REAL_BYTES)

#if REAL_BYTES == 4
typedef float real;
typedef int32_t real_bits;
#define TINY FLT_MIN
#define real_sqrt sqrtf
#else
typedef double real;
typedef int64_t real_bits;
#define TINY DBL_MIN
#define real_sqrt sqrt
#endif

typedef real vector __attribute__((vector_size(VECTOR_BYTES)));
typedef real loose_vector __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef real loose_real __attribute__((aligned(1), may_alias));
typedef real_bits bits __attribute__((vector_size(VECTOR_BYTES)));

/* EACH(f, x) is f(0, x), f(1, x), ..., one for each lane. */
#define EACH2(f, x, i) f((i), x), f((i + 1), x)
#define EACH4(f, x, i) EACH2(f, x, i), EACH2(f, x, i + 2)
#define EACH8(f, x, i) EACH4(f, x, i), EACH4(f, x, i + 4)
#if LANES == 2
#define EACH(f, x) EACH2(f, x, 0)
#elif LANES == 4
#define EACH(f, x) EACH4(f, x, 0)
#elif LANES == 8
#define EACH(f, x) EACH8(f, x, 0)
#else
#define EACH(f, x) EACH8(f, x, 0), EACH8(f, x, 8)
#endif

#define SAME(i, x) (x)
#define ROOT(i, v) real_sqrt((v)[i])
#define PICK(i, x) *(const loose_real *)(x[i])
#define splat(x) ((vector){EACH(SAME, x)})
#define square_root(v) ((vector){EACH(ROOT, v)})
#define load(address) (*(const loose_vector *)(address))
#define load_each(addresses, offset) ((vector){EACH(PICK, (offset) + (addresses))})
#define store(address, v) (*(loose_vector *)(address) = (v))
#define lane(v, i) ((v)[i])

#define greater(a, b) ((vector)((a) > (b)))
#define is_nan(v) ((vector)((v) != (v)))
#define bits_and(a, b) ((vector)((bits)(a) & (bits)(b)))
#define bits_and_not(a, b) ((vector)((bits)(a) & ~(bits)(b)))
#define bits_xor(a, b) ((vector)((bits)(a) ^ (bits)(b)))

/* Lane i of a shuffle is lane f(i, x) of a and b laid end to end. */
#ifdef __clang__
#define shuffle(a, b, f, x) __builtin_shufflevector(a, b, EACH(f, x))
#else
#define shuffle(a, b, f, x) __builtin_shuffle(a, b, (bits){EACH(f, x)})
#endif
#define EVEN_RUN(i, length) ((i & length) ? LANES + i - length : i)
#define ODD_RUN(i, length) ((EVEN_RUN(i, length) + length) % (2 * LANES))
#define ALTERNATE(i, odd) (2 * i + odd)
#define MERGE(i, upper) (i / 2 + i % 2 * LANES + upper * LANES / 2)
#define even_runs(a, b, length) shuffle(a, b, EVEN_RUN, length)
#define odd_runs(a, b, length) shuffle(a, b, ODD_RUN, length)
#define alternate_lanes(a, b, odd) shuffle(a, b, ALTERNATE, odd)
#define merge_lanes(a, b, upper) shuffle(a, b, MERGE, upper)
