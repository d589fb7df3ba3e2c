// Scaling to FP8, recording the largest magnitude for the next step's scale.

DEVICE Pack<fp8> scale_to_fp8(const Pack<T>& x, float scale, float& largest) {
    for_elements([&](int j) { largest = fmaxf(largest, fabsf(x[j])); });
    return pack_of<fp8>([&](int j) { return x[j] * scale; });
}

DEVICE void record_largest(u32* amax, float largest) {
    // Floats above zero sort as their bits do. Looking first spares most blocks the atomic.
    u32 bits = __float_as_uint(team_max(largest));
    if (threadIdx.x == 0 && bits > *(volatile u32*)amax) atomicMax(amax, bits);
}

KERNEL cast(In x, Pack<fp8>* __restrict__ y, u32* amax, double scale, u64 rows, u64 cols) {
    float largest = 0.0f;
    for_packs(rows, cols, [&](u64 i) {
        Pack<T> pack = x[i];
        y[i] = scale_to_fp8(pack, (float)scale, largest);
    });
    record_largest(amax, largest);
}

// A thread transposes a square of PACK x PACK in registers. A block's 256 threads form a tile 8 squares
// wide, so that neighbours cover whole memory sectors in the input and in both outputs.
KERNEL cast_transpose(In x, Pack<fp8>* __restrict__ y, Pack<fp8>* __restrict__ transposed, u32* amax, double scale,
                      u64 rows, u64 cols) {
    u64 across = cols / PACK, down = rows / PACK, tiles_across = (across + 7) / 8;
    float largest = 0.0f;
    for (u64 tile = blockIdx.x; tile < tiles_across * ((down + 31) / 32); tile += gridDim.x) {
        u64 column = tile % tiles_across * 8 + threadIdx.x % 8, row = tile / tiles_across * 32 + threadIdx.x / 8;
        if (column >= across || row >= down) continue;
        Pack<T> square[PACK];
        Pack<fp8> turned[PACK];
        u64 first = row * PACK * across + column;
        for_elements([&](int r) { square[r] = x[first + (u64)r * across]; });
        for_elements([&](int r) {
            Pack<fp8> line = scale_to_fp8(square[r], (float)scale, largest);
            y[first + (u64)r * across] = line;
            for_elements([&](int c) { turned[c].at[r] = line.at[c]; });
        });
        for_elements([&](int c) { transposed[(column * PACK + (u64)c) * down + row] = turned[c]; });
    }
    record_largest(amax, largest);
}
