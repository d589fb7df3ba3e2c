//! A block fenced as `sh` needs no GPU, and runs here. Other commands are fenced as `console`.

use std::path::Path;
use std::process::Command;

use rayon::prelude::*;

use crate::common::repository;
use crate::pages;

/// The page's blocks as one script. A command that is meant to fail ends in `# exits N`.
fn script(page: &str) -> String {
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let line = |line: &str| match line.split_once("# exits ") {
        Some((command, code)) => format!("{command} && exit 99 || [ $? = {} ]\n", &code[..1]),
        None => format!("{line}\n"),
    };
    blocks.flat_map(str::lines).map(line).collect()
}

/// What the script printed to stderr, if it failed.
fn failure(script: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let copied = Command::new("cp").arg("-r").arg(repository().join("examples")).arg(folder.path()).status();
    assert!(copied.unwrap().success());
    let binaries = Path::new(env!("CARGO_BIN_EXE_flopcast")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-exo", "pipefail", "-c", script]).current_dir(&folder);
    let output = bash.env("PATH", path).env_remove("FLOPCAST_STORE").output().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn every_command_that_needs_no_gpu_works() {
    let failures: Vec<String> = (pages().par_iter())
        .filter_map(|(path, page)| Some(format!("{}:\n{}", path.display(), failure(&script(page))?)))
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_wrong_exit_code_is_noticed() {
    let fails = |command: &str| failure(&script(&format!("```sh\n{command}\ntrue\n```"))).is_some();
    assert!(
        fails("flopcast nonsense")
            && fails("flopcast nonsense # exits 1")
            && fails("flopcast --help # exits 2")
    );
    assert!(!fails("flopcast nonsense # exits 2"));
}
