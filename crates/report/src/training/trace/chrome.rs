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

/// All tracks belong to one process, since Perfetto sorts threads by id but processes by size.
const PID: usize = 1;

fn tid((rank, stream): (usize, Stream)) -> usize {
    10 * (rank + 1) + stream as usize
}

impl Trace {
    /// The slices of one track must nest or follow each other, or Perfetto drops them.
    pub fn slice(&mut self, track: (usize, Stream), name: &str, span_s: [f64; 2], args: Value) {
        // Rounding both ends to Perfetto's nanoseconds, and not the length, keeps neighbours apart.
        let [start_ns, end_ns] = span_s.map(|time_s| (time_s * 1e9).round());
        if end_ns <= start_ns {
            return;
        }
        let (ts, dur) = (start_ns / 1e3, (end_ns - start_ns) / 1e3);
        let mut event =
            json!({ "ph": "X", "pid": PID, "tid": tid(track), "ts": ts, "dur": dur, "name": name });
        if !args.is_null() {
            event["args"] = args;
        }
        self.tracks.entry(track).or_default().push(event.to_string());
    }

    pub fn finish(self, title: &str, about: Value) -> String {
        let label = |what: &str, tid: usize, name: &str| {
            json!({ "ph": "M", "pid": PID, "tid": tid, "name": what, "args": { "name": name } }).to_string()
        };
        let mut events = vec![label("process_name", PID, title)];
        for (track @ (rank, stream), slices) in self.tracks {
            events.push(label("thread_name", tid(track), &format!("rank {rank} {}", stream.name())));
            events.extend(slices);
        }
        format!("{{\"traceEvents\":[\n{}\n],\n\"otherData\":{about}}}\n", events.join(",\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_microseconds_on_a_nanosecond_grid() {
        let mut trace = Trace::default();
        trace.slice((1, Stream::Dp), "reduce", [1.0 / 3.0, 2.0 / 3.0], Value::Null);
        trace.slice((0, Stream::Compute), "forward", [0.0, 0.25], json!({ "stage": 0 }));
        trace.slice((0, Stream::Tp), "too short to show", [0.0, 1e-12], Value::Null);
        insta::assert_snapshot!(trace.finish("a \"job\"", json!({ "step_time_s": 1.0 })));
    }
}
