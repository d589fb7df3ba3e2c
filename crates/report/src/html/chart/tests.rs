use super::*;

fn rects(chart: &Chart) -> Vec<(f64, f64)> {
    let rect = |shape: &Shape| match shape.geometry {
        Geometry::Rect { x, width, .. } => Some((x, width)),
        _ => None,
    };
    chart.shapes.iter().filter_map(rect).collect()
}

fn span(start_s: f64, end_s: f64, kind: usize) -> Span {
    Span { start_s, end_s, kind, name: String::new() }
}

#[test]
fn stacked_parts_abut_in_proportion() {
    let mut bars = Bars::stacked(Axis::number(""), ["a", "b"]);
    bars.row("row", [1.0, 3.0]);
    let [first, second] = rects(&bars.into())[..] else { panic!("two parts") };
    assert_eq!((first.0, second.0), (0.0, first.1));
    assert!((second.1 / first.1 - 3.0).abs() < 1e-9);
}

#[test]
fn odd_values_never_reach_the_markup() {
    let odd = [f64::NAN, f64::INFINITY, f64::MIN, f64::MAX, f64::MIN_POSITIVE, -1.0, 0.0, 1.0, 1e99];
    let axes =
        [Axis::number(""), Axis::seconds("").log(), Axis::bytes("").fitted(), Axis::categories("", [""; 0])];
    for (axis, a, b) in
        axes.iter().flat_map(|axis| odd.into_iter().flat_map(move |a| odd.map(|b| (axis, a, b))))
    {
        let mut bars = Bars::grouped(axis.clone(), ["a", "b"]).limit("limit", b);
        bars.row("row", [a, b]);
        let line = Series::line("line", [Point::new(a, b).band(a, b).size(a), Point::new(b, a)]);
        let plot =
            Plot::new(axis.clone(), axis.clone()).with(line).roofline("roof", a, b).diagonal("").level("", a);
        let mut timeline = Timeline::new(["kind"]);
        timeline.lane("lane", [span(a, b, 0), span(a, b, 9)]);
        for chart in [Chart::from(bars), plot.into(), timeline.into()] {
            let svg = chart.to_string();
            assert!(
                !svg.contains("NaN") && !svg.contains("inf") && !svg.contains("width=\"-"),
                "{a} {b}: {svg}"
            );
        }
    }
}

#[test]
fn huge_data_stays_small_and_keeps_its_extremes() {
    let cloud = (0..50_000).map(|index| Point::new(f64::from(index % 251), f64::from(index % 257)));
    let outlier = Point::new(125.0, 400.0).tip("the outlier");
    let plot =
        Plot::new(Axis::number(""), Axis::number("")).with(Series::scatter("", cloud.chain([outlier])));
    let mut bars = Bars::stacked(Axis::number(""), ["part"]);
    (0..10_000).for_each(|row| bars.row(format!("row {row}"), [if row == 4321 { 2.0 } else { 1.0 }]));
    for (chart, extreme) in [(Chart::from(plot), "the outlier"), (bars.into(), "row 4321")] {
        let svg = chart.to_svg("");
        assert!(svg.len() < 300_000 && svg.contains(extreme) && svg.contains(" drawn"), "{}", svg.len());
    }
}

#[test]
fn a_crowded_timeline_keeps_its_idle_share() {
    let mut timeline = Timeline::new(["forward", "backward"]);
    timeline.lane("rank", (0..40_000).map(|index| span(index as f64, index as f64 + 0.75, index % 2)));
    let rects = rects(&timeline.into());
    let busy_percent: f64 = rects.iter().map(|(_, width)| width).sum();
    assert!(rects.len() <= 3000 && (busy_percent - 75.0).abs() < 0.01, "{} {busy_percent}", rects.len());
}
