//! The safe layer and the device sources on the fake libraries of both vendors.

#[path = "../../../../tests/fake_gpu/mod.rs"]
mod fake_gpu;

mod collectives;
mod faults;
mod kernels;
mod platform;
mod timing;

use std::process::{Child, Command, Output, Stdio};

use flopcast_core::{DType, Gemm, Kernel, Pass, Stream, StreamOp};
use flopcast_gpu::{Check, Device, Options, Platform, Vendor};

/// Carries the vendor to a child, and marks it as one.
const VENDOR: &str = "FAKE_TEST_VENDOR";

/// The fake is steered by the environment and keeps global state, so a test runs itself again in a child.
fn spawn(vendor: Vendor, environment: &[(&str, &str)]) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    command.env(VENDOR, vendor.as_str()).envs(environment.iter().copied());
    command
        .env("FAKE_TEST_ROOT", fake_gpu::install(vendor.as_str()))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    flopcast_gpu::die_with_parent(&mut command);
    command.spawn().unwrap()
}

fn expect_success(output: Output) {
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
}

/// In a child, runs `body` on its platform and says so.
fn ran_as_child(body: impl Fn(&Platform)) -> bool {
    let Ok(vendor) = std::env::var(VENDOR) else { return false };
    let root = std::path::PathBuf::from(std::env::var_os("FAKE_TEST_ROOT").unwrap());
    body(&Platform::open(vendor.parse().unwrap(), Some(&root)).unwrap());
    true
}

fn on(vendors: &[Vendor], environment: &[(&str, &str)], body: impl Fn(&Platform)) {
    if !ran_as_child(body) {
        vendors
            .iter()
            .for_each(|&vendor| expect_success(spawn(vendor, environment).wait_with_output().unwrap()));
    }
}

#[track_caller]
fn assert_right(device: &Device, kernel: &Kernel, options: &Options) {
    let check = device.prepare(kernel, options).and_then(|mut prepared| prepared.check());
    assert!(matches!(check, Ok(Check::Passed { .. })), "{kernel}: {check:?}");
}

fn gemm(m: u64, n: u64, k: u64) -> Kernel {
    Kernel::Gemm(Gemm::new(DType::Bf16, m, n, k))
}

fn stream(op: StreamOp, pass: Pass, dtype: DType, rows: u64, cols: u64) -> Kernel {
    Kernel::Stream(Stream { op, pass, dtype, rows, cols })
}
