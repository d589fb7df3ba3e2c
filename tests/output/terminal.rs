use crate::common::flopcast;

const JOB: &str =
    "--model llama3.1-70b --system mi300x --gpus 64 --tp 8 --pp 2 --seq-length 8192 --global-batch-size 32";

fn printed(command: &str, columns: &str) -> String {
    let run = flopcast().arg(command).args(JOB.split(' ')).env("COLUMNS", columns).assert().success();
    String::from_utf8(run.get_output().stdout.clone()).unwrap()
}

#[test]
fn text_fits_a_narrow_terminal_and_a_pipe_gets_no_colour() {
    let widest = |text: &str| text.lines().map(|line| line.chars().count()).max().unwrap();
    for command in ["project", "memory"] {
        let piped = printed(command, "");
        assert!(widest(&piped) > 80 && !piped.contains('\x1b'), "{piped}");
        for columns in [40, 60, 80] {
            let narrow = printed(command, &columns.to_string());
            assert!(widest(&narrow) <= columns, "{narrow}");
        }
    }
}
