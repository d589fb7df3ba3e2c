// One program of streaming kernels, with the values of T and the other bytes that each moves for an element.

#include "packs.hip"

#include "casts.hip"
#include "elementwise.hip"
#include "norms.hip"
#include "softmax.hip"
#include "tokens.hip"

#define STREAM(name, values, bytes) describe<name>(name, #name, QUOTE(ELEMENT), PACK, values * sizeof(T) + bytes)
constexpr HostKernel KERNELS[] = {
    STREAM(copy, 2, 0),
    STREAM(add, 3, 0),
    STREAM(cast, 1, 1),
    STREAM(cast_transpose, 1, 2),
    STREAM(rms_norm_fwd, 2, 0),
    STREAM(rms_norm_bwd, 3, 0),
    STREAM(layer_norm_fwd, 2, 0),
    STREAM(layer_norm_bwd, 3, 0),
    STREAM(sum_rows, 0, 4),
    STREAM(swiglu_fwd, 3, 0),
    STREAM(swiglu_bwd, 5, 0),
    STREAM(gelu_fwd, 2, 0),
    STREAM(gelu_bwd, 3, 0),
    STREAM(rope, 2, 0),
    STREAM(softmax_fwd, 2, 0),
    STREAM(softmax_bwd, 3, 0),
    STREAM(dropout_fwd, 2, 1),
    STREAM(dropout_bwd, 2, 1),
    STREAM(cross_entropy_fwd, 2, 0),
    STREAM(cross_entropy_bwd, 2, 0),
    STREAM(gather_fwd, 2, 0),
    STREAM(gather_bwd, 3, 0),
    STREAM(adam, 4, 12),
    {},
};
