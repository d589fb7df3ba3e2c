use flopcast_report::text::format;

use crate::answer_and_file;
use crate::common::refusal;

const TINY: &str = "project --model tiny --system mi300x --gpus 8 --pp 2 --seq-length 512";

#[test]
fn the_page_shows_the_figures_of_the_answer() {
    let (answer, page) = answer_and_file(&format!("{TINY} --global-batch-size 32"), "--html");
    let figure = |key: &str| answer[key].as_f64().unwrap();
    for card in [format::duration(figure("step_time_s")), format::percent(figure("mfu"))] {
        assert!(page.contains(&format!("<b>{card}</b>")), "{card}");
    }
    assert!(page.contains("micro-batch 7, stage 1") && !page.contains("micro-batch 8,"));
}

#[test]
fn a_models_name_stays_text() {
    let (_, page) =
        answer_and_file(&format!("{TINY} --global-batch-size 8 --set model.name=<script>x"), "--html");
    assert!(page.contains("&#60;script&#62;x") && !page.contains("<script>x"));
}

#[test]
fn a_step_of_very_many_passes_gives_a_small_page_that_says_what_it_omits() {
    let (_, page) = answer_and_file(&format!("{TINY} --global-batch-size 240000"), "--html");
    assert!(page.len() < 1_000_000, "{}", page.len());
    assert!(page.contains("later passes, not shown") && page.contains("gathered by kind"));
}

#[test]
fn a_file_that_cannot_be_written_is_named() {
    for flag in ["--html", "--trace"] {
        let command = format!("{TINY} --global-batch-size 8 {flag} no/such/folder/file");
        assert!(
            refusal(&command.split(' ').collect::<Vec<_>>()).contains("no/such/folder/file: cannot write")
        );
    }
}
