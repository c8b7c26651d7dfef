# A diagonally dominant Hermitian matrix as a graph: links, which are its off-diagonal entries, and
# for each vertex a ground, by which its diagonal exceeds their sizes. Nothing ever cancels.

cdef enum:
    NONE = -1
    SHORT = 64  # links in a row
    TILE = 512  # vertices that are sorted by degree


cdef struct RealLink:
    int32_t column, next  # the vertex's next new link; on the way to another piece, the vertex
    double value

cdef struct ComplexLink:
    int32_t column, next
    complex128 value

ctypedef fused Link:
    RealLink
    ComplexLink


cdef struct Vector:
    void* items
    Py_ssize_t size, capacity


cdef struct Vertices:  # each entry is written only by the piece that holds its vertex
    double* ground  # and, once it is gone, its pivot
    int32_t* newest  # the head of its list of new links
    uint8_t* is_gone
    uint8_t* is_candidate


cdef struct Choice:
    int32_t vertex, start, length  # its links in the piece


cdef struct Round:  # of one piece
    int32_t* places  # scratch, for each vertex
    uint64_t seed
    int samples  # for each neighbour
    int shift  # the first pieces have 1 << shift vertices
    Choice* chosen
    int32_t count
    # As in `Columns`:
    Vector columns, values
    uint64_t reach


cdef inline int reserve(Vector* vector, Py_ssize_t more, Py_ssize_t item_size) except -1 nogil:
    if vector.size + more > vector.capacity:
        if vector.size + more >= INT32_MAX:
            with gil:
                raise MemoryError("the factor needs more entries than 32-bit indices allow")
        vector.items = reallocate(vector.items, (vector.size * 3 // 2 + more) * item_size)
        vector.capacity = vector.size * 3 // 2 + more
    return 0


cdef inline void release(Vector* vector) noexcept nogil:
    free(vector.items)
    vector.items, vector.size, vector.capacity = NULL, 0, 0


cdef as_array(const Vector* vector, dtype):
    array = np.empty(vector.size, dtype)
    memcpy(address(array), vector.items, array.nbytes)
    return array


cdef inline Py_ssize_t merge_link(
    Link* row, Py_ssize_t length, const Link* link, int32_t* places, double* ground
) noexcept nogil:
    """Add `link` to `row`, and return its new length. `places` may hold stale entries."""
    cdef int32_t place = places[link.column]
    cdef double apart, lost
    if place < length and row[place].column == link.column:
        apart = magnitude(row[place].value) + magnitude(link.value)
        row[place].value += link.value
        lost = apart - magnitude(row[place].value)  # nothing, unless their signs differ
        if lost > 8 * DBL_EPSILON * apart:
            ground[0] += lost
        return length
    row[length], places[link.column] = link[0], length
    return length + 1


cdef inline void sort_short(Link* row, Py_ssize_t length) noexcept nogil:
    """Sort by the sizes' leading bits. Counting the smaller keys takes no branches."""
    cdef int32_t keys[SHORT + 4]
    cdef Link links[SHORT]
    cdef int32_t i, j, rank
    cdef int64_t bits
    cdef double size
    for i in range(length):
        links[i], size = row[i], magnitude(row[i].value)
        memcpy(&bits, &size, sizeof(bits))
        keys[i] = (bits >> 32) & (INT32_MAX - (SHORT - 1)) | i
    for i in range(4):
        keys[length + i] = INT32_MAX
    for i in range(length):
        rank = 0
        for j in range((length + 3) & -4):
            rank += keys[j] < keys[i]
        row[rank] = links[i]


cdef inline void sort_by_size(Link* row, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t gap = 1, i, j
    cdef Link link
    if length <= SHORT:
        sort_short(row, length)
        return
    while 3 * gap < length:  # Shell's sort
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, length):
            link, j = row[i], i
            while j >= gap and magnitude(link.value) < magnitude(row[j - gap].value):
                row[j] = row[j - gap]
                j -= gap
            row[j] = link
        gap //= 3


cdef void sort_by_degree(Choice* chosen, Py_ssize_t count) noexcept nogil:
    """Within tiles, which keeps neighbours close and makes the loops over links predictable."""
    cdef Choice tile[TILE]
    cdef int32_t starts[SHORT + 2]
    cdef Py_ssize_t k, size
    while count:
        size = min(count, <Py_ssize_t>TILE)
        memcpy(tile, chosen, size * sizeof(Choice))
        memset(starts, 0, sizeof(starts))
        for k in range(size):
            starts[min(tile[k].length, <int>SHORT) + 1] += 1
        for k in range(<int>SHORT):
            starts[k + 1] += starts[k]
        for k in range(size):
            chosen[starts[min(tile[k].length, <int>SHORT)]] = tile[k]
            starts[min(tile[k].length, <int>SHORT)] += 1
        chosen, count = chosen + size, count - size


cdef inline number unit(number z) noexcept nogil:
    cdef double size
    if number is double:
        return copysign(1, z)
    else:
        size = magnitude(z)
        z.real, z.imag = z.real / size if size else 1, z.imag / size if size else 0
        return z


cdef inline double uniform(uint64_t* state) noexcept nogil:
    """The next number in [0, 1) from the SplitMix64 generator."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (state[0] ^ (state[0] >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return <int64_t>((bits ^ (bits >> 31)) >> 11) * 2.0**-53


cdef inline Py_ssize_t draw(
    const double* tails, Py_ssize_t low, Py_ssize_t count, double target
) noexcept nogil:
    """The last of `count` places from `low` whose falling `tails` exceed `target`."""
    cdef Py_ssize_t half
    while count > 1:
        half = count >> 1
        low += half if tails[low + half] > target else 0
        count -= half
    return low
