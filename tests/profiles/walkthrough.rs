//! The walk-through's commands that need no GPU give the output that it shows.

use crate::{Scratch, common};

#[test]
fn the_walkthrough_can_be_followed() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(common::repository().join("examples"), scratch.path("examples")).unwrap();
    let page = std::fs::read_to_string(common::repository().join("docs/walkthrough-regressions.md")).unwrap();
    let (mut printed, mut shown) = (String::new(), 0);
    for (language, block) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        for line in block.lines().filter(|_| language != "console") {
            if language == "text" {
                assert!(printed.contains(line), "`{line}` is not in:\n{printed}");
                shown += 1;
            } else {
                let output = std::process::Command::new("sh")
                    .args(["-c", &line.replacen("flopcast", "\"$0\"", 1), env!("CARGO_BIN_EXE_flopcast")])
                    .current_dir(&scratch.0)
                    .env_remove("FLOPCAST_STORE")
                    .env_remove("COLUMNS")
                    .output()
                    .unwrap();
                assert!(output.status.success(), "{line}");
                assert_eq!(output.stdout.ends_with(b"exit 1\n"), line.contains("|| echo"), "{line}");
                printed += &String::from_utf8_lossy(&output.stdout);
            }
        }
    }
    assert_eq!(shown, 5);
}
