//! An empty folder to run in, with a fake ROCm and no PyTorch.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::{common, fake_gpu};

pub const FLOPCAST: &str = env!("CARGO_BIN_EXE_flopcast");
/// Llama 3.1 70B on 1024 MI300X.
pub const BIG_JOB: &str = "--model llama3.1-70b --system mi300x --gpus 1024 --tp 8 --pp 4 --seq-length 8192 --micro-batch-size 1 --global-batch-size 2048";

pub struct Machine {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

impl Machine {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() }
    }

    /// The GPUs are slow, so that a second of their virtual time takes few launches.
    pub fn with_gpus(count: usize) -> Self {
        let rocm = fake_gpu::install("rocm");
        Self::new()
            .with("ROCM_PATH", rocm.display())
            .with("FAKE_GPU_DEVICES", count)
            .with("FAKE_GPU_SPEED", 0.001)
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear().env("PATH", self.folder.path());
        command.envs(self.variables.iter().cloned()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// flopcast with the words of `line`.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(FLOPCAST);
        command.args(line.split_whitespace());
        command
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        answer(&self.command(line).arg("--json").output().unwrap())
    }

    /// What a command that must exit with `code` says on stderr.
    #[track_caller]
    pub fn complaint(&self, line: &str, code: i32) -> String {
        let output = self.command(line).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn profile(&self, name: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.path(name)).unwrap()).unwrap()
    }

    pub fn files(&self) -> Vec<String> {
        self.folder
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    /// The processes that run in this machine's folder, whoever their parent is by now.
    pub fn processes(&self) -> usize {
        let folder = self.folder.path().canonicalize().unwrap();
        let all = std::fs::read_dir("/proc").unwrap().flatten();
        all.filter(|process| process.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder)).count()
    }

    /// Signals `child`, and requires that it and all of its workers end.
    pub fn end(&self, child: Child, signal: &str) -> Output {
        let kill = format!("kill -{signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let output = child.wait_with_output().unwrap();
        wait_for("the workers to end", || self.processes() == 0);
        assert!(!String::from_utf8_lossy(&output.stderr).contains("panicked"), "{output:?}");
        output
    }
}

#[track_caller]
pub fn answer(output: &Output) -> Value {
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn fixture(name: &str) -> String {
    common::repository().join("tests/fixtures/bench").join(name).display().to_string()
}

#[track_caller]
pub fn list<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap_or_else(|| panic!("no list `{key}` in {value}"))
}

/// `--kernel` flags for square GEMMs.
pub fn gemms(dtype: &str, sizes: impl IntoIterator<Item = u32>) -> String {
    sizes.into_iter().map(|size| format!(" --kernel gemm:dtype={dtype},m={size},n={size},k={size}")).collect()
}

#[track_caller]
pub fn wait_for(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
