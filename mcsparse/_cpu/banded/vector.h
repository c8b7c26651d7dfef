/* The SIMD register of the target, in the vector syntax of GCC and Clang: only what Cython has no
   word for. REAL_BYTES, 4 or 8, sets the precision. */
#include <float.h>
#include <math.h>
#include <stdint.h>
#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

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
#define EPSILON FLT_EPSILON
#define X86(prefix, name) prefix##_##name##_ps
#define real_sqrt sqrtf
#else
typedef double real;
typedef int64_t real_bits;
#define TINY DBL_MIN
#define EPSILON DBL_EPSILON
#define X86(prefix, name) prefix##_##name##_pd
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
#define bits_or(a, b) ((vector)((bits)(a) | (bits)(b)))
#define bits_xor(a, b) ((vector)((bits)(a) ^ (bits)(b)))

/* Single instructions that GCC does not find by itself. */
#if VECTOR_BYTES == 32
#define blend(mask, a, b) X86(_mm256, blendv)(b, a, mask)
#define not_less(a, b) X86(_mm256, cmp)(a, b, _CMP_NLT_UQ)
#define load_halves(low, high) \
    ((vector)_mm256_loadu2_m128d((const double *)(high), (const double *)(low)))
#else
#define not_less(a, b) ((vector)~((a) < (b)))
#define load_halves(low, high) load(low) /* never run */
#define blend(mask, a, b) bits_xor(b, bits_and(mask, bits_xor(a, b)))
#endif
#if VECTOR_BYTES == 64
#define maximum(a, b) X86(_mm512, max)(a, b)
#define any_lane(mask) (_mm512_test_epi32_mask((__m512i)(mask), (__m512i)(mask)) != 0)
#elif VECTOR_BYTES == 32
#define maximum(a, b) X86(_mm256, max)(a, b)
#define any_lane(mask) (X86(_mm256, movemask)(mask) != 0)
#elif defined(__SSE2__)
#define maximum(a, b) X86(_mm, max)(a, b)
#define any_lane(mask) (X86(_mm, movemask)(mask) != 0)
#else
typedef int64_t halves __attribute__((vector_size(VECTOR_BYTES)));
#define maximum(a, b) blend(greater(a, b), a, b)
#define any_lane(mask) ((((halves)(mask))[0] | ((halves)(mask))[1]) != 0)
#endif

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
#define NEIGHBOUR(i, x) (i ^ 1)
#define swap_neighbours(v) shuffle(v, v, NEIGHBOUR, 0)
#define even_runs(a, b, length) shuffle(a, b, EVEN_RUN, length)
#define odd_runs(a, b, length) shuffle(a, b, ODD_RUN, length)
#define alternate_lanes(a, b, odd) shuffle(a, b, ALTERNATE, odd)
#define merge_lanes(a, b, upper) shuffle(a, b, MERGE, upper)
