//! The Chrome trace event format.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// In the order of their tracks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stream {
    Compute,
    Tp,
    Cp,
    Ep,
    Pp,
    Dp,
}

impl Stream {
    pub const COUNT: usize = Self::Dp as usize + 1;

    fn name(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Tp => "tensor parallel",
            Self::Cp => "context parallel",
            Self::Ep => "expert parallel",
            Self::Pp => "pipeline sends",
            Self::Dp => "data parallel",
        }
    }
}

#[derive(Default)]
pub(super) struct Trace {
    /// Each track's events as JSON text, which takes a tenth of the memory of a tree.
    tracks: BTreeMap<(usize, Stream), Vec<String>>,
}

/// Perfetto keeps 0 for the kernel's idle task, and wants thread ids to be unique across processes.
fn ids((rank, stream): (usize, Stream)) -> (usize, usize) {
    (rank + 1, 10 * (rank + 1) + stream as usize)
}

impl Trace {
    /// The slices of one track must nest or follow each other, or Perfetto drops them.
    pub fn slice(&mut self, track: (usize, Stream), name: &str, span_s: [f64; 2], args: Value) {
        // Rounding both ends to Perfetto's nanoseconds, and not the length, keeps neighbours apart.
        let [start_ns, end_ns] = span_s.map(|time_s| (time_s * 1e9).round());
        if end_ns <= start_ns {
            return;
        }
        let (pid, tid) = ids(track);
        let (ts, dur) = (start_ns / 1e3, (end_ns - start_ns) / 1e3);
        let mut event = json!({ "ph": "X", "pid": pid, "tid": tid, "ts": ts, "dur": dur, "name": name });
        if !args.is_null() {
            event["args"] = args;
        }
        self.tracks.entry(track).or_default().push(event.to_string());
    }

    pub fn finish(self, about: Value) -> String {
        let mut events = Vec::new();
        let mut named_rank = None;
        for ((rank, stream), slices) in self.tracks {
            let (pid, tid) = ids((rank, stream));
            let label = |what: &str, name: &str| {
                json!({ "ph": "M", "pid": pid, "tid": tid, "name": what, "args": { "name": name } })
                    .to_string()
            };
            if named_rank.replace(rank) != Some(rank) {
                events.push(label("process_name", &format!("pipeline rank {rank}, simulated")));
            }
            events.push(label("thread_name", stream.name()));
            events.extend(slices);
        }
        format!("{{\"traceEvents\":[\n{}\n],\n\"otherData\":{about}}}\n", events.join(",\n"))
    }
}
