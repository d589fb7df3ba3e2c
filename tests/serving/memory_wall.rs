use crate::{answer, number, page, refusal};

const TIERS: &str = "infer examples/inference/tiers.toml";
const WALL: &str = "examples/inference/memory-wall.toml";

#[test]
fn tiers_hold_what_overflows_and_set_the_pace() {
    assert_eq!(answer(TIERS)["fits"], true);
    assert_eq!(answer(&format!("{TIERS} --system mi300x"))["fits"], false);

    let in_flash = answer(&format!("{TIERS} --batch-size 1 --engine ideal --set serving.weights_tier=flash"));
    let streaming_s = number(&in_flash, "/memory/tiers/1/weights_gib") * 2f64.powi(30) / 1600e9;
    let ratio = number(&in_flash, "/tpot_s") / streaming_s;
    assert!((1.0..1.1).contains(&ratio), "{ratio}");
    assert!(number(&in_flash, "/energy/per_token_breakdown_j/tiers") > 0.0);
}

#[test]
fn flash_takes_no_kv_cache() {
    assert!(refusal(&format!("{TIERS} --set serving.kv_tier=flash")).contains("does not hold kv_cache"));
    assert!(refusal(&format!("{TIERS} --set serving.kv_tier=hots")).contains("did you mean `host`"));
}

#[test]
fn a_slower_clock_slows_prefill_more_than_decode_and_spends_less_on_arithmetic() {
    let (usual, slow) =
        (answer(&format!("infer {WALL}")), answer(&format!("infer {WALL} --set system.gpu.clock_mhz=1200")));
    let change = |key| number(&slow, key) / number(&usual, key);
    assert!(change("/ttft_s") > change("/tpot_s") && change("/tpot_s") >= 1.0);
    assert!((change("/energy/per_token_breakdown_j/arithmetic") - 0.64).abs() < 1e-9, "0.8 of the voltage");
    assert_eq!(usual["energy"]["validated"], false);
}

#[test]
fn energy_is_least_with_a_local_buffer_of_middling_size() {
    let joules = |kib| {
        number(
            &answer(&format!("infer {WALL} --set system.energy.local_sram_kib={kib}")),
            "/energy/per_token_j",
        )
    };
    assert!(joules(64) < joules(1) && joules(64) < joules(1024));
}

#[test]
fn the_ridge_rises_at_the_published_rates_and_decode_uses_ever_less_of_the_peak() {
    let wall = answer(&format!("study memory-wall {WALL}"));
    let generations = wall["generations"].as_array().unwrap();
    for pair in generations[generations.len() - 4..].windows(2) {
        let change = |key| number(&pair[1], key) / number(&pair[0], key);
        assert!((change("/roofline/ridge_flops_per_byte") - 3.0 / 1.6).abs() < 1e-9);
        assert!(change("/decode_mfu") < 0.7 && pair[1]["extrapolated"] == true);
    }
    assert!(page(&["study", "memory-wall", WALL]).contains("carried forward"));
    let narrow = answer(&format!("study memory-wall {WALL} --precision fp8"));
    assert!(narrow["warnings"].to_string().contains("a100-80gb is left out"));
}
