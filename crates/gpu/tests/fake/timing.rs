//! Times come from the device's events. The fake's are a known roofline.

use super::*;

fn seconds(device: &Device, kernel: &Kernel, candidates: u32, launches: u64) -> f64 {
    device.prepare(kernel, &Options { candidates, ..Options::default() }).unwrap().time(launches).unwrap()
}

#[track_caller]
pub fn assert_near(got: f64, expected: f64) {
    assert!((got / expected - 1.0).abs() < 0.01, "{got} is not {expected}");
}

#[test]
fn the_time_is_that_of_one_launch_however_many_are_queued() {
    on(&[Vendor::Rocm], &[], |platform| {
        let (device, kernel) = (platform.device(0).unwrap(), gemm(4096, 4096, 4096));
        for launches in [1, 7, 1000] {
            assert_near(seconds(&device, &kernel, 1, launches), 3e-6 + kernel.flops() / (0.5 * 1307e12));
        }
        assert_eq!(device.prepare(&kernel, &Options::default()).unwrap().check(), Ok(Check::Skipped));
    });
}

#[test]
fn a_race_finds_the_algorithm_that_beats_the_first_choice() {
    on(Vendor::ALL, &[], |platform| {
        let (device, kernel) = (platform.device(0).unwrap(), gemm(8192, 8192, 8192));
        let first = seconds(&device, &kernel, 1, 10);
        assert_near(seconds(&device, &kernel, 2, 10), first);
        assert_near(seconds(&device, &kernel, 50, 10), 0.9 * first);
        assert_right(&device, &gemm(16, 24, 32), &Options { candidates: 4, ..Options::default() });
    });
}

#[test]
fn a_grouped_gemm_ends_when_its_last_stream_does() {
    on(Vendor::ALL, &[], |platform| {
        let (device, expert) = (platform.device(0).unwrap(), Gemm::new(DType::Bf16, 2048, 4096, 4096));
        let grouped = seconds(&device, &Kernel::GroupedGemm(Gemm { batch: 6, ..expert }), 1, 1);
        assert_near(grouped, 6.0 * seconds(&device, &Kernel::Gemm(expert), 1, 6));
    });
}

#[test]
fn a_stream_of_more_than_four_billion_values_can_be_launched() {
    on(&[Vendor::Rocm], &[], |platform| {
        let kernel = stream(StreamOp::Softmax, Pass::Forward, DType::Bf16, 1 << 21, 8192);
        assert_near(seconds(&platform.device(0).unwrap(), &kernel, 1, 2), kernel.bytes() / (0.7 * 5.3e12));
    });
}
