//! Cutting a log into sweeps, each one run of one collective over its sizes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::timings::device;
use crate::timings::findings::{Batch, Findings};
use crate::timings::words::{pattern, short_version};

#[derive(Default)]
pub struct Sweep<'a> {
    /// Where it starts.
    pub line: usize,
    /// The program, such as `all_reduce_perf`.
    pub program: Option<&'a str>,
    /// The host of each listed rank.
    pub hosts: BTreeMap<u64, &'a str>,
    /// The ranks were split into several groups that ran at once.
    pub is_split: bool,
    pub header: Vec<&'a str>,
    pub rows: Vec<Row<'a>>,
    pub batch: Batch,
}

pub struct Row<'a> {
    pub line: usize,
    pub bytes: u64,
    pub count: u64,
    pub dtype: &'a str,
    /// `none` where there is none, or left out in the layouts before 2022.
    pub reduction: Option<&'a str>,
    pub has_root: bool,
    /// Out of place, as are the two bandwidths in GB/s.
    pub time_us: f64,
    pub algbw: f64,
    pub busbw: f64,
    pub in_place_us: Option<f64>,
    /// Whether the results were checked, out of place and in place.
    pub checked: [bool; 2],
    pub has_wrong_values: bool,
}

impl<'a> Row<'a> {
    fn parse(line: usize, words: &[&'a str], header: &[&str]) -> Option<Self> {
        let [bytes, count, dtype, rest @ ..] = words else { return None };
        // Old layouts leave the reduction blank under its header, so it is told by being a word.
        let is_word = rest.first()?.starts_with(|letter: char| letter.is_ascii_alphabetic());
        let (reduction, rest) = if is_word { (Some(rest[0]), &rest[1..]) } else { (None, rest) };
        let (root, rest) =
            if header.contains(&"root") { (rest.first()?.parse().ok()?, &rest[1..]) } else { (-1, rest) };
        let times: Vec<usize> = (0..header.len()).filter(|&index| header[index].ends_with("time")).collect();
        let width = times.get(1).map_or(header.len(), |&second| second) - times.first()?;
        let (out_of_place, in_place) = rest.split_at_checked(width)?;
        let figure =
            |index: usize| out_of_place.get(index)?.parse::<f64>().ok().filter(|value| value.is_finite());
        let errors =
            [out_of_place, in_place].map(|half| half.get(3).and_then(|word| word.parse::<f64>().ok()));
        Some(Self {
            line,
            bytes: bytes.parse().ok()?,
            count: count.parse().ok()?,
            dtype,
            reduction,
            has_root: root >= 0_i64,
            time_us: figure(0)?,
            algbw: figure(1)?,
            busbw: figure(2)?,
            in_place_us: in_place
                .first()
                .and_then(|word| word.parse().ok())
                .filter(|time: &f64| time.is_finite()),
            checked: errors.map(|error| error.is_some()),
            // The older `error` column holds a rounding error, not a count.
            has_wrong_values: header.contains(&"#wrong") && errors.iter().flatten().any(|&count| count > 0.0),
        })
    }

    pub fn reduces(&self) -> bool {
        self.reduction.is_some_and(|word| word != "none")
    }

    pub fn variant(&self) -> String {
        format!("{} {}", self.dtype, self.reduction.filter(|_| self.reduces()).unwrap_or_default())
            .trim_end()
            .to_owned()
    }
}

/// The names of the columns, if `line` holds them.
pub fn header(line: &str) -> Option<Vec<&str>> {
    let names = line.trim_start_matches(['#', ' ', '\t']);
    let words = || names.split_whitespace();
    (words().take(2).eq(["size", "count"]) && names.contains("algbw")).then(|| words().collect())
}

/// Each line's number, text and words. A row is printed in parts, so one that the library's own messages
/// interrupt is put together again.
fn whole_lines(text: &str) -> Vec<(usize, &str, Vec<&str>)> {
    static MESSAGE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"[A-Za-z][\w.-]*:\d+:\d+ \[\d+\] (?:\S+ )?NCCL [A-Z]+ "));
    let is_count = |word: &&str| word.parse::<u64>().is_ok();
    let (mut lines, mut interrupted) = (Vec::<(usize, &str, Vec<&str>)>::new(), None::<usize>);
    for (line, content) in (1..).zip(text.lines()) {
        let content = content.trim_start_matches(['#', ' ', '\t']);
        let has_figures = content.starts_with(|letter: char| letter.is_ascii_digit());
        let message = MESSAGE.find(content).filter(|_| has_figures);
        let words: Vec<&str> =
            content[..message.map_or(content.len(), |found| found.start())].split_whitespace().collect();
        let starts_row = words.len() > 1 && words[..2].iter().all(is_count);
        let goes_on =
            !starts_row && words.len() > 2 && words[..3].iter().all(|word| word.parse::<f64>().is_ok());
        match interrupted {
            Some(row) if goes_on => {
                lines[row].2.extend(words);
                interrupted = message.map(|_| row);
            }
            _ => {
                if starts_row {
                    interrupted = message.map(|_| lines.len());
                }
                lines.push((line, content, words));
            }
        }
    }
    lines
}

pub fn scan<'a>(text: &'a str, findings: &mut Findings) -> Vec<Sweep<'a>> {
    let mut sweeps = Vec::new();
    let mut sweep = Sweep { line: 1, ..Sweep::default() };
    for (line, content, words) in whole_lines(text) {
        let names = header(content);
        let begins = ["Collective test starting", "nThread", "Using devices", "nccl-tests version"];
        let begins = names.is_some() || begins.iter().any(|start| content.starts_with(start));
        let restarts = sweep.program.is_some() && content.starts_with("Collective test starting");
        if begins && (!sweep.rows.is_empty() || restarts) {
            sweeps.push(std::mem::replace(&mut sweep, Sweep { line, ..Sweep::default() }));
        }
        match (names, &words[..]) {
            (Some(names), _) => sweep.header = names,
            (_, [bytes, count, ..]) if [bytes, count].iter().all(|word| word.parse::<u64>().is_ok()) => {
                match Row::parse(line, &words, &sweep.header) {
                    Some(row) if row.bytes == 0 => {}
                    Some(row) => sweep.rows.push(row),
                    None => findings.remark(line, "left out, cut short or broken by other output"),
                }
            }
            _ => sweep.read_preamble(&words),
        }
    }
    sweeps.push(sweep);
    sweeps
}

impl<'a> Sweep<'a> {
    fn read_preamble(&mut self, words: &[&'a str]) {
        match words {
            ["Collective", "test", "starting:" | "concluded:", program] => self.program = Some(program),
            ["Rank", rank, rest @ ..] => self.read_rank(rank, rest),
            ["nThread", _, "nGpus", gpus, ..] => {
                self.batch.run.settings.insert("gpus_per_thread".into(), (*gpus).into());
            }
            [name, "version", ":", version, ..]
            | [name, "version" | "version:", version, ..]
            | [.., "INFO", name, "version", version]
                if ["RCCL", "NCCL", "HIP", "ROCm"].contains(name) =>
            {
                self.batch.set_version(&name.to_ascii_lowercase(), short_version(version));
            }
            _ => {}
        }
    }

    /// Reads the rest of `Rank 0 Group 0 Pid 7 on node0 device 0 [0000:05:00] AMD Instinct MI300X`.
    fn read_rank(&mut self, rank: &str, rest: &[&'a str]) {
        let place = rest.iter().position(|&word| word == "on").map(|index| &rest[index + 1..]);
        if let (Ok(rank), Some([host, "device", _, _, name @ ..])) = (rank.parse(), place) {
            self.hosts.insert(rank, host);
            self.is_split |= matches!(rest, ["Group", group, ..] if *group != "0");
            self.batch.run.device = device::name(&name.join(" ")).or(self.batch.run.device.take());
        }
    }
}
