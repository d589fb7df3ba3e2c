// Kernels that depend on which token a row is: rotary positions, and look-ups by index.

// The table of angles holds this many positions, and this many pairs for a head.
constexpr u64 ROPE_POSITIONS = 1024, ROPE_PAIRS = 64;

// Rotates neighbouring pairs; `direction` is 1 going forward and -1 going backward.
KERNEL rope(const T* __restrict__ xs, const f32* __restrict__ angles, T* __restrict__ ys, double direction, u64 rows,
            u64 cols) {
    constexpr int PAIRS = (PACK + 1) / 2;
    typedef Pack<T, 2 * PAIRS> Pairs;
    for_rows(rows, cols, [&](u64 row, u64 packs) {
        auto table = (const Pack<f32, PAIRS>*)(angles + row % ROPE_POSITIONS * ROPE_PAIRS);
        for (u64 i = threadIdx.x; i < packs * PACK / (2 * PAIRS); i += blockDim.x) {
            Pairs x = ((const Pairs*)(xs + row * cols))[i], y;
            Pack<f32, PAIRS> angle = table[i % (ROPE_PAIRS / PAIRS)];
            for_elements<PAIRS>([&](int j) {
                float cosine = __cosf(angle[j]), sine = __sinf(angle[j]) * (float)direction;
                assign(y.at[2 * j], x[2 * j] * cosine - x[2 * j + 1] * sine);
                assign(y.at[2 * j + 1], x[2 * j] * sine + x[2 * j + 1] * cosine);
            });
            ((Pairs*)(ys + row * cols))[i] = y;
        }
    });
}

KERNEL gather_fwd(In table, const u64* indices, Out y, u64 rows, u64 cols) {
    for_rows(rows, cols, [&](u64 row, u64 packs) {
        Row source(table, indices[row], packs);
        for_slots(packs, [&](int slot, u64 i) { y[row * packs + i] = source.at(slot, i); });
    });
}

// The indices are all different, as in expert routing, so the additions need no atomics.
KERNEL gather_bwd(In dys, const u64* indices, Out table, u64 rows, u64 cols) {
    for_rows(rows, cols, [&](u64 row, u64 packs) {
        Pack<T>* target = table + indices[row] * packs;
        for (u64 i = threadIdx.x; i < packs; i += blockDim.x) {
            Pack<T> dy = dys[row * packs + i], before = target[i];
            target[i] = pack_of([&](int j) { return before[j] + dy[j]; });
        }
    });
}
