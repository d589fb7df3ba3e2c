//! Lanes of spans along one time axis.

use super::scale::Scale;
use super::shape::{Geometry, Shape, Symbol, shortened, text_width};
use super::{Axis, Chart, Colour, Key, spread};
use crate::text::format::{count, duration};

const MOST_LANES: usize = 32;
const MOST_SPANS: usize = 3000;

#[derive(Debug, Clone, PartialEq)]
pub struct Span {
    pub start_s: f64,
    pub end_s: f64,
    /// An index into the timeline's kinds.
    pub kind: usize,
    /// Shown on hover, after the kind.
    pub name: String,
}

#[derive(Debug, Clone)]
pub struct Timeline {
    kinds: Vec<(String, Colour)>,
    lanes: Vec<(String, Vec<Span>)>,
}

impl Timeline {
    /// Each kind of span has a colour and an entry in the legend.
    pub fn new(kinds: impl IntoIterator<Item = impl ToString>) -> Self {
        let kinds = kinds.into_iter().enumerate().map(|(index, name)| (name.to_string(), Colour::nth(index)));
        Self { kinds: kinds.collect(), lanes: Vec::new() }
    }

    /// Colours for the kinds, in their order.
    #[must_use]
    pub fn colours(mut self, colours: impl IntoIterator<Item = Colour>) -> Self {
        self.kinds.iter_mut().zip(colours).for_each(|(kind, colour)| kind.1 = colour);
        self
    }

    /// The spans of one lane should not overlap. Empty ones are left out.
    pub fn lane(&mut self, label: impl ToString, spans: impl IntoIterator<Item = Span>) {
        let sound = |span: &Span| span.start_s >= 0.0 && span.start_s < span.end_s && span.end_s < 1e100;
        let mut spans: Vec<Span> =
            spans.into_iter().filter(|span| sound(span) && span.kind < self.kinds.len()).collect();
        spans.sort_by(|a, b| a.start_s.total_cmp(&b.start_s));
        self.lanes.push((shortened(&label.to_string(), 14), spans));
    }

    /// Gathers the spans that start in each slot of `slot_s` by kind. Every kind keeps its total
    /// time, so the picture has as much idleness as the original.
    fn gathered(&self, spans: &[Span], slot_s: f64) -> Vec<Span> {
        let slot = |span: &Span| (span.start_s / slot_s) as u64;
        let mut gathered = Vec::new();
        for run in spans.chunk_by(|a, b| slot(a) == slot(b)) {
            let mut start_s = run[0].start_s;
            for kind in 0..self.kinds.len() {
                let of_kind: Vec<&Span> = run.iter().filter(|span| span.kind == kind).collect();
                let name = match of_kind[..] {
                    [] => continue,
                    [only] => only.name.clone(),
                    _ => format!("{} together", count(of_kind.len())),
                };
                let end_s = start_s + of_kind.iter().map(|span| span.end_s - span.start_s).sum::<f64>();
                gathered.push(Span { start_s, end_s, kind, name });
                start_s = end_s;
            }
        }
        gathered
    }

    fn draw_lane(
        &self,
        label: &str,
        spans: &[Span],
        scale: &Scale,
        (y, height): (f64, f64),
        shapes: &mut Vec<Shape>,
    ) {
        shapes.push(Shape::text("end label", (0.0, y + height / 2.0 + 4.0), -8, label));
        let mut pale = false;
        for (index, span) in spans.iter().enumerate() {
            // Neighbours of one kind alternate in shade, since an outline would swamp thin spans.
            pale = !pale && index > 0 && spans[index - 1].kind == span.kind;
            let (kind, colour) = &self.kinds[span.kind];
            let x = scale.percent(span.start_s);
            let rect = Geometry::Rect { x, y, width: scale.percent(span.end_s) - x, height };
            let when = format!("{} from {}", duration(span.end_s - span.start_s), duration(span.start_s));
            shapes.push(Shape::new(if pale { "pale" } else { "" }, rect).coloured(*colour).with_tip([
                kind.as_str(),
                &span.name,
                &when,
            ]));
        }
    }
}

impl From<Timeline> for Chart {
    fn from(timeline: Timeline) -> Self {
        let lanes: Vec<_> = spread(&timeline.lanes, MOST_LANES).collect();
        let spans = || lanes.iter().flat_map(|(_, spans)| spans);
        let Some(end_s) = spans().map(|span| span.end_s).reduce(f64::max) else { return Self::default() };
        let used =
            timeline.kinds.iter().enumerate().filter(|&(kind, _)| spans().any(|span| span.kind == kind));
        let legend: Vec<Key> =
            used.map(|(_, (name, colour))| Key::new(name, *colour, Symbol::Square)).collect();
        let crowded = spans().count() > MOST_SPANS;
        let slot_s = end_s * (lanes.len() * legend.len().min(3)) as f64 / MOST_SPANS as f64;

        let axis = Axis::seconds("");
        let scale = Scale::covering(&axis, [end_s], 0.0);
        let pitch = (320.0 / lanes.len() as f64).clamp(14.0, 30.0).floor();
        let mut shapes = Vec::new();
        let height = scale.draw_across(0.0, pitch * lanes.len() as f64 + 4.0, &mut shapes);
        for (index, (label, spans)) in lanes.iter().enumerate() {
            let gathered = crowded.then(|| timeline.gathered(spans, slot_s));
            let place = (pitch * index as f64 + 3.0, pitch - 3.0);
            timeline.draw_lane(label, gathered.as_ref().unwrap_or(spans), &scale, place, &mut shapes);
        }
        let remarks = [
            (lanes.len() < timeline.lanes.len())
                .then(|| format!("{} of {} lanes are drawn.", lanes.len(), count(timeline.lanes.len()))),
            crowded.then(|| format!("Spans within each {} are gathered by kind.", duration(slot_s))),
        ];
        let remark = remarks.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let left = lanes.iter().map(|(label, _)| text_width(label)).max().unwrap_or(0).max(12) + 8;
        Self { height, left, right: 20, legend, remark, shapes }
    }
}
