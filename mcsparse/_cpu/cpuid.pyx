"""What this CPU and its operating system can run."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__) && !defined(_MSC_VER)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl"))
    """
    const bint HAS_AVX2
    const bint HAS_AVX512


def instruction_sets():
    """The names of the kernel builds that run here, the widest last."""
    return ("baseline", "avx2", "avx512")[:1 + bool(HAS_AVX2) + bool(HAS_AVX512)]
