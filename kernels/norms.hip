// RMSNorm and LayerNorm. LayerNorm is the CENTERED one, and has a bias.

struct Moments {
    float mean, inverse_deviation;
};

template <bool CENTERED> DEVICE Moments moments_of(const Row& x, u64 packs, u64 cols) {
    float sum = 0.0f, squares = 0.0f;
    for_slots(packs, [&](int slot, u64 i) {
        Pack<T> pack = x.at(slot, i);
        for_elements([&](int j) {
            sum += pack[j];
            squares += pack[j] * pack[j];
        });
    });
    float mean = CENTERED ? team_sum(sum) / (float)cols : 0.0f;
    return {mean, rsqrtf(fmaxf(team_sum(squares) / (float)cols - mean * mean, 0.0f) + 1e-5f)};
}

template <bool CENTERED> DEVICE void norm_forward(In xs, In weights, In biases, Out y, u64 rows, u64 cols) {
    for_rows(rows, cols, [&](u64 row, u64 packs) {
        Row x(xs, row, packs);
        Moments moments = moments_of<CENTERED>(x, packs, cols);
        for_slots(packs, [&](int slot, u64 i) {
            Pack<T> pack = x.at(slot, i), weight = weights[i], bias = {};
            if (CENTERED) bias = biases[i];
            y[row * packs + i] = pack_of(
                [&](int j) { return (pack[j] - moments.mean) * moments.inverse_deviation * weight[j] + bias[j]; });
        });
    });
}

// One team's share of a parameter's gradient: in registers while the team works through its rows, and
// in the end a row of a matrix for `sum_rows`.
struct Share {
    Pack<f32>* memory;
    Pack<f32> kept[KEPT];

    DEVICE void clear(int slot, u64 i) {
        if (slot < KEPT) kept[slot] = {};
        else memory[i] = {};
    }

    template <class Term> DEVICE void add(int slot, u64 i, Term term) {
        if (slot < KEPT) for_elements([&](int j) { kept[slot].at[j] += term(j); });
        else for_elements([&](int j) { memory[i].at[j] += term(j); });
    }

    DEVICE void store(int slot, u64 i) {
        if (slot < KEPT) memory[i] = kept[slot];
    }
};

// Each team writes a row of `shares`: the weight's gradient, then the bias's if there is one.
template <bool CENTERED> DEVICE void norm_backward(In xs, In weights, In dys, Out dx, Pack<f32>* shares, u64 rows, u64 cols) {
    u64 team = (u64)blockIdx.x * blockDim.y + threadIdx.y, width = cols / PACK;
    Share dweight, dbias;
    dweight.memory = shares + team * width * (CENTERED ? 2 : 1);
    dbias.memory = dweight.memory + width;
    for_slots(width, [&](int slot, u64 i) {
        dweight.clear(slot, i);
        if (CENTERED) dbias.clear(slot, i);
    });
    for_rows(rows, cols, [&](u64 row, u64 packs) {
        Row x(xs, row, packs), dy(dys, row, packs);
        // With a bias's gradient too there are no registers left for dy, so the cache keeps it.
        auto gradient_at = [&](int slot, u64 i) { return dy.at(CENTERED ? KEPT : slot, i); };
        Moments moments = moments_of<CENTERED>(x, packs, cols);
        auto normalised = [&](float value) { return (value - moments.mean) * moments.inverse_deviation; };
        float shift = 0.0f, stretch = 0.0f;
        for_slots(packs, [&](int slot, u64 i) {
            Pack<T> pack = x.at(slot, i), gradient = gradient_at(slot, i), weight = weights[i];
            for_elements([&](int j) {
                shift += gradient[j] * weight[j];
                stretch += gradient[j] * weight[j] * normalised(pack[j]);
            });
            dweight.add(slot, i, [&](int j) { return gradient[j] * normalised(pack[j]); });
            if (CENTERED) dbias.add(slot, i, [&](int j) { return gradient[j]; });
        });
        shift = CENTERED ? team_sum(shift) / (float)cols : 0.0f;
        stretch = team_sum(stretch) / (float)cols;
        for_slots(packs, [&](int slot, u64 i) {
            Pack<T> pack = x.at(slot, i), gradient = gradient_at(slot, i), weight = weights[i];
            dx[row * packs + i] = pack_of([&](int j) {
                return (gradient[j] * weight[j] - shift - normalised(pack[j]) * stretch) * moments.inverse_deviation;
            });
        });
    });
    for_slots(width, [&](int slot, u64 i) {
        dweight.store(slot, i);
        if (CENTERED) dbias.store(slot, i);
    });
}

KERNEL rms_norm_fwd(In x, In weights, Out y, u64 rows, u64 cols) {
    norm_forward<false>(x, weights, nullptr, y, rows, cols);
}

KERNEL layer_norm_fwd(In x, In weights, In biases, Out y, u64 rows, u64 cols) {
    norm_forward<true>(x, weights, biases, y, rows, cols);
}

KERNEL rms_norm_bwd(In x, In weights, In dy, Out dx, Pack<f32>* shares, u64 rows, u64 cols) {
    norm_backward<false>(x, weights, dy, dx, shares, rows, cols);
}

KERNEL layer_norm_bwd(In x, In weights, In dy, Out dx, Pack<f32>* shares, u64 rows, u64 cols) {
    norm_backward<true>(x, weights, dy, dx, shares, rows, cols);
}

// Adds `rows` rows down to `out_rows`.
KERNEL sum_rows(const f32* __restrict__ in, f32* __restrict__ out, u64 out_rows, u64 rows, u64 cols) {
    for_items(out_rows * cols, [&](u64 first) {
        float sum = 0.0f;
#pragma unroll 8
        for (u64 i = first; i < rows * cols; i += out_rows * cols) sum += in[i];
        out[first] = sum;
    });
}
