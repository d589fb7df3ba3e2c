// Kernels in which each output depends on one element of each input.

KERNEL copy(In x, Out y, u64 rows, u64 cols) {
    for_packs(rows, cols, [&](u64 i) { y[i] = x[i]; });
}

KERNEL add(In a, In b, Out sum, u64 rows, u64 cols) {
    for_packs(rows, cols, [&](u64 i) {
        Pack<T> left = a[i], right = b[i];
        sum[i] = pack_of([&](int j) { return left[j] + right[j]; });
    });
}

DEVICE float sigmoid(float x) { return reciprocal(1.0f + __expf(-x)); }

KERNEL swiglu_fwd(In gates, In ups, Out y, u64 rows, u64 cols) {
    for_packs(rows, cols, [&](u64 i) {
        Pack<T> gate = gates[i], up = ups[i];
        y[i] = pack_of([&](int j) { return gate[j] * sigmoid(gate[j]) * up[j]; });
    });
}

KERNEL swiglu_bwd(In gates, In ups, In dys, Out dgates, Out dups, u64 rows, u64 cols) {
    for_packs(rows, cols, [&](u64 i) {
        Pack<T> gate = gates[i], up = ups[i], dy = dys[i], dgate, dup;
        for_elements([&](int j) {
            float s = sigmoid(gate[j]);
            assign(dgate.at[j], dy[j] * up[j] * s * (1.0f + gate[j] * (1.0f - s)));
            assign(dup.at[j], dy[j] * gate[j] * s);
        });
        dgates[i] = dgate;
        dups[i] = dup;
    });
}

// GELU's tanh approximation, as x sigmoid(GELU_SCALE (x + GELU_CUBIC x^3)).
constexpr float GELU_SCALE = 1.5957691f, GELU_CUBIC = 0.044715f;

DEVICE float gelu_gate(float x) { return sigmoid(GELU_SCALE * x * (1.0f + GELU_CUBIC * x * x)); }

KERNEL gelu_fwd(In xs, Out y, u64 rows, u64 cols) {
    for_packs(rows, cols, [&](u64 i) {
        Pack<T> x = xs[i];
        y[i] = pack_of([&](int j) { return x[j] * gelu_gate(x[j]); });
    });
}

KERNEL gelu_bwd(In xs, In dys, Out dx, u64 rows, u64 cols) {
    for_packs(rows, cols, [&](u64 i) {
        Pack<T> x = xs[i], dy = dys[i];
        dx[i] = pack_of([&](int j) {
            float s = gelu_gate(x[j]), slope = GELU_SCALE * (1.0f + 3.0f * GELU_CUBIC * x[j] * x[j]);
            return dy[j] * s * (1.0f + x[j] * (1.0f - s) * slope);
        });
    });
}

// One element in eight is dropped.
constexpr float DROPOUT_GAIN = 8.0f / 7.0f;

KERNEL dropout_fwd(In xs, Out y, Pack<u8>* __restrict__ masks, u64 rows, u64 cols) {
    for_packs(rows, cols, [&](u64 i) {
        Pack<T> x = xs[i];
        Pack<u8> mask;
        u64 bits = random_bits(i * PACK / 8) >> i * PACK % 8 * 8;
        for_elements([&](int j) { mask.at[j] = (bits >> 8 * j & 7) != 0; });
        masks[i] = mask;
        y[i] = pack_of([&](int j) { return mask.at[j] ? x[j] * DROPOUT_GAIN : 0.0f; });
    });
}

KERNEL dropout_bwd(In dys, const Pack<u8>* __restrict__ masks, Out dx, u64 rows, u64 cols) {
    for_packs(rows, cols, [&](u64 i) {
        Pack<T> dy = dys[i];
        Pack<u8> mask = masks[i];
        dx[i] = pack_of([&](int j) { return dy[j] * (mask.at[j] ? DROPOUT_GAIN : 0.0f); });
    });
}

// AdamW, late enough in training for the bias corrections to be 1.
KERNEL adam(const Pack<f32>* __restrict__ gradients, Pack<f32>* __restrict__ weights, Out means, Out variances,
            u64 rows, u64 cols) {
    const float rate = 0.01f, beta1 = 0.9f, beta2 = 0.95f, epsilon = 1e-8f, decay = 0.1f;
    for_packs(rows, cols, [&](u64 i) {
        Pack<f32> gradient = gradients[i], weight = weights[i];
        Pack<T> mean = means[i], variance = variances[i];
        for_elements([&](int j) {
            float m = beta1 * mean[j] + (1.0f - beta1) * gradient[j];
            float v = beta2 * variance[j] + (1.0f - beta2) * gradient[j] * gradient[j];
            weight.at[j] -= rate * (m * reciprocal(sqrtf(v) + epsilon) + decay * weight[j]);
            assign(mean.at[j], m);
            assign(variance.at[j], v);
        });
        weights[i] = weight;
        means[i] = mean;
        variances[i] = variance;
    });
}
