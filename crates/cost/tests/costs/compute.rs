use flopcast_core::{Attention, AttentionAlgorithm, DType, Gemm, Kernel, Pass};
use flopcast_cost::Bound;

use crate::{ATTENTION, assert_near, gemm, modelled, time_s};

#[test]
fn large_gemms_come_near_the_best_published_rates() {
    // Stas Bekman's search for each GPU's fastest shape, in TFLOP/s.
    for (system, best) in [("a100-80gb", 271.2), ("h100-sxm", 794.5), ("mi300x", 668.4), ("mi355x", 1565.0)] {
        let kernel = gemm(12288, 8192, 8192);
        assert_near(kernel.flops() / time_s(system, kernel) / 1e12, best, 0.12);
    }
}

#[test]
fn a_tile_past_a_full_wave_costs_far_more_than_its_flops() {
    // 108 tiles of 256 x 256 fill an A100 once.
    let (full, over) = (gemm(9 * 256, 12 * 256, 4096), gemm(9 * 256 + 8, 12 * 256, 4096));
    assert!(time_s("a100-80gb", over) > 1.08 * time_s("a100-80gb", full));
}

#[test]
fn the_bound_follows_the_shape() {
    let bound = |kernel| modelled("h100-sxm").explain(&kernel).bound;
    assert_eq!(bound(gemm(8192, 8192, 8192)), Bound::Compute);
    assert_eq!(bound(gemm(4, 28672, 8192)), Bound::Memory);
    assert_eq!(bound(gemm(4, 64, 64)), Bound::Latency);
}

#[test]
fn a_deep_narrow_product_is_split_along_k() {
    assert!(modelled("mi355x").explain(&gemm(256, 256, 65536)).algorithm.contains("k split"));
}

#[test]
fn an_unpadded_vocabulary_is_slower_than_a_padded_one() {
    for system in ["a100-80gb", "mi300x"] {
        assert!(time_s(system, gemm(8192, 50257, 4096)) > 1.1 * time_s(system, gemm(8192, 50304, 4096)));
    }
}

#[test]
fn eight_bits_nearly_halve_a_large_product() {
    let fp8 = Kernel::Gemm(Gemm::new(DType::Fp8, 8192, 8192, 8192));
    for system in ["h100-sxm", "mi300x", "mi355x", "b200"] {
        assert_near(time_s(system, gemm(8192, 8192, 8192)) / time_s(system, fp8), 1.9, 0.15);
    }
}

#[test]
fn a_systolic_array_pads_to_its_side() {
    assert_near(
        time_s("tpu-v5p", gemm(1 << 16, 8192, 1025)) / time_s("tpu-v5p", gemm(1 << 16, 8192, 1024)),
        1.125,
        0.02,
    );
}

#[test]
fn masks_save_the_pairs_that_they_hide() {
    let time =
        |attention| time_s("mi300x", Kernel::Attention(Attention { seq: 65536, kv_seq: 65536, ..attention }));
    assert_near(time(Attention { causal: false, ..ATTENTION }) / time(ATTENTION), 2.0, 0.03);
    assert_near(time(Attention { window: Some(4096), ..ATTENTION }) / time(ATTENTION), 0.125, 0.12);
    assert_near(time(Attention { pass: Pass::Backward, ..ATTENTION }) / time(ATTENTION), 3.0, 0.15);
}

#[test]
fn decoding_reads_the_cache_at_memory_speed_even_for_one_sequence() {
    for (batch, dtype) in [(1, DType::Bf16), (64, DType::Bf16), (64, DType::Fp8)] {
        let decode = Kernel::Attention(Attention { batch, dtype, seq: 1, kv_seq: 131_072, ..ATTENTION });
        assert_near(decode.bytes() / time_s("h100-sxm", decode), 0.85 * 3.35e12, 0.08);
    }
}

#[test]
fn unfused_attention_is_the_sum_of_its_parts() {
    let unfused = Attention { algorithm: AttentionAlgorithm::Unfused, ..ATTENTION };
    let parts: f64 = unfused.unfused_parts().into_iter().map(|part| time_s("mi250x", part)).sum();
    assert_eq!(time_s("mi250x", Kernel::Attention(unfused)), parts);
}
