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

    pub fn with_gpus(count: usize) -> Self {
        let rocm = fake_gpu::install("rocm");
        Self::new().with("ROCM_PATH", rocm.display()).with("FAKE_GPU_DEVICES", count)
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

/// The state and parent of a process.
fn status(pid: u32) -> Option<(char, u32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
}

pub fn descendants(pid: u32) -> Vec<u32> {
    let all = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let children = all.filter(|&other| status(other).is_some_and(|(_, parent)| parent == pid));
    children.flat_map(|child| descendants(child).into_iter().chain([child])).collect()
}

/// Signals `child`, and requires that it and all of its workers end.
pub fn end(child: Child, signal: &str) -> Output {
    let workers = descendants(child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    let output = child.wait_with_output().unwrap();
    wait_for("the workers to end", || {
        workers.iter().all(|&pid| status(pid).is_none_or(|(state, _)| state == 'Z'))
    });
    assert!(!String::from_utf8_lossy(&output.stderr).contains("panicked"), "{output:?}");
    output
}
