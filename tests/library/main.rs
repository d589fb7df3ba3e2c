//! The `flopcast` crate gives the command's answers.

#[path = "../common/mod.rs"]
mod common;

use flopcast::{Job, Profiles};
use serde_json::Value;

use common::{json, repository};

const JOB: &str = "examples/llama-70b.toml";
const PROFILE: &str = "tests/fixtures/profiles/version-1.json";

#[test]
fn a_projection_from_files_is_the_commands() {
    let job = Job::load_with(repository().join(JOB), [("cluster.gpus", "512")]).unwrap();
    let profiles = Profiles::load([repository().join(PROFILE)]).unwrap();
    let projection = flopcast::project(&job, &profiles).unwrap();
    let answer = json(&["project", JOB, "--gpus", "512", "--profile", PROFILE]);
    assert_eq!(serde_json::from_str::<Value>(&projection.to_json()).unwrap(), answer);
    assert!(projection.measured_share() > 0.0);
    for (figure, pointer) in [
        (projection.step_time_s(), "/step_time_s"),
        (projection.step_time_interval_s()[1], "/step_time_interval_s/1"),
        (projection.tokens_per_s_per_gpu(), "/tokens_per_s_per_gpu"),
        (projection.mfu(), "/mfu"),
        (projection.peak_allocated_gib(), "/memory/peak_allocated_gib"),
        (projection.peak_reserved_gib(), "/memory/peak_reserved_gib"),
    ] {
        assert_eq!(answer.pointer(pointer).unwrap(), figure, "{pointer}");
    }
}

#[test]
fn errors_name_the_key_or_the_file() {
    let job = Job::load_with(repository().join(JOB), [("parallel.tp", "3")]).unwrap();
    assert_eq!(flopcast::project(&job, &Profiles::default()).unwrap_err().key(), Some("parallel.tp"));
    assert!(Job::load("missing.toml").unwrap_err().to_string().contains("missing.toml"));
    assert!(Profiles::load([repository().join(JOB)]).unwrap_err().to_string().contains(JOB));
}
