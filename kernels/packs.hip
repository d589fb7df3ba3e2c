// How streaming kernels reach memory. They are compiled for one ELEMENT type and one PACK: the elements
// in 16 bytes, or 1 for rows whose length does not allow that.

typedef ELEMENT T;

// Aligned so that one instruction moves it.
template <class E, int N = PACK> struct alignas(sizeof(E) * N > 16 ? 16 : sizeof(E) * N) Pack {
    E at[N];
    DEVICE float operator[](int j) const { return widen(at[j]); }
};

typedef const Pack<T>* __restrict__ In;
typedef Pack<T>* __restrict__ Out;

template <int N = PACK, class Body> DEVICE void for_elements(Body body) {
#pragma unroll
    for (int j = 0; j < N; j++) body(j);
}

template <class E = T, class Value> DEVICE Pack<E> pack_of(Value value) {
    Pack<E> pack;
    for_elements([&](int j) { assign(pack.at[j], value(j)); });
    return pack;
}

// Buffers are padded to whole packs, so a flat kernel has no remainder to handle.
template <class Body> DEVICE void for_packs(u64 rows, u64 cols, Body body) {
    for_items((rows * cols + PACK - 1) / PACK, body);
}

// Each row goes to a team of blockDim.x threads, a power of two; a block holds blockDim.y teams.
// Teams past the last row run with no packs, because every thread must reach the barriers.
template <class Body> DEVICE void for_rows(u64 rows, u64 cols, Body body) {
    for (u64 first = (u64)blockIdx.x * blockDim.y; first < rows; first += (u64)gridDim.x * blockDim.y) {
        u64 row = first + threadIdx.y;
        body(row < rows ? row : 0, row < rows ? cols / PACK : 0);
    }
}

// A thread keeps this many packs of a row in registers, so that a second pass costs no traffic.
constexpr int KEPT = 4;

// Visits this thread's packs of a row. `slot` is a constant: the pack's register, or KEPT for one without.
template <class Body> DEVICE void for_slots(u64 packs, Body body) {
#pragma unroll
    for (int slot = 0; slot < KEPT; slot++) {
        u32 i = (u32)slot * blockDim.x + threadIdx.x;
        // Otherwise every slot's addresses and weights are hoisted out of the loop over rows, and spill.
        forget_value(i);
        if (i < packs) body(slot, i);
    }
    for (u64 i = KEPT * blockDim.x + threadIdx.x; i < packs; i += blockDim.x) body(KEPT, i);
}

// A pack as whole registers. The compilers would otherwise give each 16-bit element one of its own.
template <int BYTES> struct Packed {
    Pack<T> pack;
    DEVICE Pack<T> unpack() const { return pack; }
};

template <> struct alignas(16) Packed<16> {
    u32 words[4];

    DEVICE Pack<T> unpack() const {
        u32 copy[4] = {words[0], words[1], words[2], words[3]};
        // Widening again in each pass is cheaper than keeping the widened values.
        for_elements<4>([&](int j) { forget_value(copy[j]); });
        Pack<T> pack;
        memcpy(&pack, copy, sizeof pack);
        return pack;
    }
};

struct Row {
    typedef Packed<sizeof(Pack<T>)> Kept;
    const Kept* memory;
    Kept kept[KEPT];

    DEVICE Row(const Pack<T>* tensor, u64 row, u64 packs) : memory((const Kept*)tensor + row * packs) {
#pragma unroll
        for (int slot = 0; slot < KEPT; slot++) {
            // Loading without a branch lets all the loads be in flight at once.
            u32 i = (u32)slot * blockDim.x + threadIdx.x;
            kept[slot] = memory[i < packs ? i : 0];
        }
    }

    DEVICE Pack<T> at(int slot, u64 i) const {
        if (slot < KEPT) return kept[slot].unpack();
        return Kept(memory[i]).unpack();
    }
};

// Combines `value` over a team and gives the result to each of its threads.
template <class Combine> DEVICE float reduce(float value, Combine combine) {
    // Groups of 32 suit both a warp and a wavefront.
    for (u32 mask = 1; mask < blockDim.x && mask < 32; mask *= 2) value = combine(value, from_lane(value, (int)mask));
    u32 groups = blockDim.x / 32;
    if (groups < 2) return value;
    __shared__ float partials[16];
    float* team = partials + threadIdx.y * groups;
    if (threadIdx.x % 32 == 0) team[threadIdx.x / 32] = value;
    __syncthreads();
    value = team[0];
    for (u32 group = 1; group < groups; group++) value = combine(value, team[group]);
    __syncthreads();
    return value;
}

DEVICE float team_sum(float value) {
    return reduce(value, [](float a, float b) { return a + b; });
}

DEVICE float team_max(float value) {
    return reduce(value, [](float a, float b) { return fmaxf(a, b); });
}
