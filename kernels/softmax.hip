// Softmax and cross-entropy.

DEVICE float negative_infinity() { return __uint_as_float(0xff800000); }

// log(sum(exp(scale x))) over a row, whose packs `at(slot, i)` gives. It is finite even if every x is -infinity.
template <class At> DEVICE float log_sum_exp(u64 packs, float scale, At at) {
    float largest = -1e30f, sum = 0.0f;
    for_slots(packs, [&](int slot, u64 i) {
        Pack<T> x = at(slot, i);
        for_elements([&](int j) { largest = fmaxf(largest, x[j]); });
    });
    largest = team_max(largest) * scale;
    for_slots(packs, [&](int slot, u64 i) {
        Pack<T> x = at(slot, i);
        for_elements([&](int j) { sum += __expf(x[j] * scale - largest); });
    });
    return largest + __logf(fmaxf(team_sum(sum), 1e-30f));
}

// With `queries` above 0, each run of that many rows is masked causally, its last row seeing the last
// column and no row more than `window` columns. A row is shorter than 2^31.
KERNEL softmax_fwd(In xs, Out y, double scale, u64 queries, u64 window, u64 rows, u64 cols) {
    for_rows(rows, cols, [&](u64 row, u64 packs) {
        Row x(xs, row, packs);
        u64 hidden = queries ? queries - 1 - row % queries : 0, end = hidden < cols ? cols - hidden : 0;
        u32 seen = (u32)(end < window ? end : window), start = (u32)end - seen;
        auto masked = [&](int slot, u64 i) {
            Pack<T> pack = x.at(slot, i);
            // Columns before `start` wrap round to large offsets.
            u32 offset = (u32)i * PACK - start;
            if (offset < seen && offset + (PACK - 1) < seen) return pack;
            for_elements([&](int j) {
                if (offset + (u32)j >= seen) assign(pack.at[j], negative_infinity());
            });
            return pack;
        };
        float log_sum = log_sum_exp(packs, (float)scale, masked);
        for_slots(packs, [&](int slot, u64 i) {
            Pack<T> pack = masked(slot, i);
            y[row * packs + i] = pack_of([&](int j) { return __expf(pack[j] * (float)scale - log_sum); });
        });
    });
}

KERNEL softmax_bwd(In ys, In dys, Out dx, double scale, u64 rows, u64 cols) {
    for_rows(rows, cols, [&](u64 row, u64 packs) {
        Row y(ys, row, packs), dy(dys, row, packs);
        float dot = 0.0f;
        for_slots(packs, [&](int slot, u64 i) {
            Pack<T> pack = y.at(slot, i), gradient = dy.at(slot, i);
            for_elements([&](int j) { dot += pack[j] * gradient[j]; });
        });
        dot = team_sum(dot);
        for_slots(packs, [&](int slot, u64 i) {
            Pack<T> pack = y.at(slot, i), gradient = dy.at(slot, i);
            dx[row * packs + i] = pack_of([&](int j) { return pack[j] * (gradient[j] - dot) * (float)scale; });
        });
    });
}

KERNEL cross_entropy_fwd(In logits, const u64* labels, f32* losses, f32* log_sums, u64 rows, u64 cols) {
    for_rows(rows, cols, [&](u64 row, u64 packs) {
        Row x(logits, row, packs);
        float log_sum = log_sum_exp(packs, 1.0f, [&](int slot, u64 i) { return x.at(slot, i); });
        if (packs == 0 || threadIdx.x != 0) return;
        log_sums[row] = log_sum;
        losses[row] = log_sum - widen(((const T*)logits)[row * cols + labels[row]]);
    });
}

KERNEL cross_entropy_bwd(Out logits, const u64* labels, const f32* log_sums, u64 rows, u64 cols) {
    for_rows(rows, cols, [&](u64 row, u64 packs) {
        u64 label = labels[row];
        float log_sum = log_sums[row];
        for (u64 i = threadIdx.x; i < packs; i += blockDim.x) {
            Pack<T> pack = logits[row * packs + i];
            logits[row * packs + i] =
                pack_of([&](int j) { return __expf(pack[j] - log_sum) - (i * PACK + (u64)j == label ? 1.0f : 0.0f); });
        }
    });
}
