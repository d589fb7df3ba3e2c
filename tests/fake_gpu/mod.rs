//! Fake installs of ROCm and CUDA, built on first use.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

/// The root of the fake `rocm` or `cuda`.
pub fn install(vendor: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fake-gpu");
    BUILD.call_once(|| {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fake_gpu/build");
        assert!(
            Command::new(script).arg(&folder).status().unwrap().success(),
            "the fake needs g++ 12 or later"
        );
    });
    folder.join(vendor)
}
