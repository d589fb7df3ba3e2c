//! The ways in which a device or its libraries fail.

use serde::{Deserialize, Serialize};

/// After [`Failed`](Self::Failed) or [`WrongResult`](Self::WrongResult) the process should not measure again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum GpuError {
    #[error("cannot load {library}; tried:\n    {}\n  fix: {}", tried.join("\n    "), fix_for(library))]
    Missing { library: String, tried: Vec<String> },
    #[error("no GPU found: {0}")]
    NoDevice(String),
    #[error("out of device memory: {0}")]
    OutOfMemory(String),
    #[error("not supported: {0}")]
    Unsupported(String),
    #[error("wrong result: {0}")]
    WrongResult(String),
    #[error("{0}")]
    Failed(String),
}

fn fix_for(library: &str) -> &'static str {
    match library {
        "libcuda" | "libnvidia-ml" => "install the NVIDIA driver; in a container, pass the GPUs through",
        "libnvrtc" | "libcublasLt" | "libnccl" => {
            "set CUDA_PATH to a CUDA toolkit that has it, or to the `nvidia` folder in PyTorch's site-packages"
        }
        _ => "pass --rocm-path, or set ROCM_PATH, to a ROCm 6 or 7 install that has it",
    }
}
