// Softmax and cross-entropy.

// Stands for a masked score. It is finite, so that the difference of two is not NaN.
constexpr float MASKED = -1e30f;

struct Normaliser {
    float largest, sum;
};

// `score(value, column)` scales and masks one element.
template <class Score> DEVICE Normaliser normaliser_of(const Row& x, u64 packs, Score score) {
    float largest = MASKED / 2.0f, sum = 0.0f;
    for_slots(packs, [&](int slot, u64 i) {
        Pack<T> pack = x.at(slot, i);
        for_elements([&](int j) { largest = fmaxf(largest, score(pack[j], (u32)i * PACK + (u32)j)); });
    });
    largest = team_max(largest);
    for_slots(packs, [&](int slot, u64 i) {
        Pack<T> pack = x.at(slot, i);
        for_elements([&](int j) { sum += __expf(score(pack[j], (u32)i * PACK + (u32)j) - largest); });
    });
    return {largest, team_sum(sum)};
}

// With `queries` above 0, each run of that many rows is masked causally, its last row seeing the last
// column and no row more than `window` columns. A row is shorter than 2^31.
KERNEL softmax_fwd(In xs, Out y, double scale, u64 queries, u64 window, u64 rows, u64 cols) {
    for_rows(rows, cols, [&](u64 row, u64 packs) {
        Row x(xs, row, packs);
        u64 hidden = queries ? queries - 1 - row % queries : 0, end = hidden < cols ? cols - hidden : 0;
        u32 seen = (u32)(end < window ? end : window), start = (u32)end - seen;
        auto score = [&](float value, u32 column) { return column - start < seen ? value * (float)scale : MASKED; };
        Normaliser normaliser = normaliser_of(x, packs, score);
        float inverse = seen ? 1.0f / normaliser.sum : 0.0f;
        for_slots(packs, [&](int slot, u64 i) {
            Pack<T> pack = x.at(slot, i);
            y[row * packs + i] = pack_of(
                [&](int j) { return __expf(score(pack[j], (u32)i * PACK + (u32)j) - normaliser.largest) * inverse; });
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
        Normaliser normaliser = normaliser_of(Row(logits, row, packs), packs, [](float value, u32) { return value; });
        if (packs == 0 || threadIdx.x != 0) return;
        float log_sum = normaliser.largest + __logf(normaliser.sum);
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
