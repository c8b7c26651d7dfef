"""The few machine operations that Cython has no word for."""

from libc.stdint cimport int64_t

cdef extern from * nogil:
    """
    #define take_ticket(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
    #define add_fetch(counter, n) __atomic_add_fetch(counter, n, __ATOMIC_ACQ_REL)
    #define exchange(slot, value) __atomic_exchange_n(slot, value, __ATOMIC_ACQ_REL)
    #define compare_exchange(slot, old, value) __sync_bool_compare_and_swap(slot, old, value)
    #define load_acquire(flag) __atomic_load_n(flag, __ATOMIC_ACQUIRE)
    #define store_release(flag, value) __atomic_store_n(flag, value, __ATOMIC_RELEASE)
    #define prefetch(address) __builtin_prefetch(address)
    #ifdef _WIN32
    __declspec(dllimport) int __stdcall SwitchToThread(void);
    #define yield_core() SwitchToThread()
    #else
    #include <sched.h>
    #define yield_core() sched_yield()
    #endif
    """
    int64_t take_ticket(int64_t* counter)
    int64_t add_fetch(int64_t* counter, int64_t n)
    int64_t exchange(int64_t* slot, int64_t value)  # returns what was there
    bint compare_exchange(int64_t* slot, int64_t old, int64_t value)  # whether `old` was there
    int64_t load_acquire(const int64_t* flag)
    void store_release(int64_t* flag, int64_t value)
    void prefetch(const void* address)
    void yield_core()  # in a long spin, to a thread that may hold what this one waits for
