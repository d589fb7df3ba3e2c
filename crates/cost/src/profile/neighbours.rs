//! A k-d tree that finds the few nearest shapes.

pub(super) type Position = [f32; 6];

const LEAF: usize = 8;

/// Each range of points is split at its middle, along the axis that `axes` holds there.
#[derive(Debug)]
pub(super) struct Tree {
    points: Vec<(Position, usize)>,
    axes: Vec<u8>,
}

/// Up to `N` points with their squared distances, the nearest first.
pub(super) struct Nearest<const N: usize> {
    found: [(f32, usize); N],
    count: usize,
}

impl Tree {
    pub fn new(mut points: Vec<(Position, usize)>) -> Self {
        let mut axes = vec![0; points.len()];
        split(&mut points, &mut axes);
        Self { points, axes }
    }

    /// The nearest points within `radius` whose number `accepts` allows.
    pub fn nearest<const N: usize>(
        &self,
        to: &Position,
        radius: f32,
        accepts: impl Fn(usize) -> bool,
    ) -> Nearest<N> {
        let mut nearest = Nearest { found: [(radius * radius, 0); N], count: 0 };
        nearest.search(&self.points, &self.axes, to, &accepts);
        nearest
    }
}

fn split(points: &mut [(Position, usize)], axes: &mut [u8]) {
    if points.len() <= LEAF {
        return;
    }
    let (mut low, mut high) = (points[0].0, points[0].0);
    for (position, _) in &*points {
        for (axis, &value) in position.iter().enumerate() {
            (low[axis], high[axis]) = (low[axis].min(value), high[axis].max(value));
        }
    }
    let axis = (0..low.len()).max_by(|&a, &b| (high[a] - low[a]).total_cmp(&(high[b] - low[b]))).unwrap_or(0);
    let middle = points.len() / 2;
    axes[middle] = axis as u8;
    let (below, _, above) = points.select_nth_unstable_by(middle, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    split(below, &mut axes[..middle]);
    split(above, &mut axes[middle + 1..]);
}

impl<const N: usize> Nearest<N> {
    pub fn as_slice(&self) -> &[(f32, usize)] {
        &self.found[..self.count]
    }

    fn search(
        &mut self,
        points: &[(Position, usize)],
        axes: &[u8],
        to: &Position,
        accepts: &impl Fn(usize) -> bool,
    ) {
        if points.len() <= LEAF {
            return points.iter().for_each(|point| self.offer(point, to, accepts));
        }
        let middle = points.len() / 2;
        let axis = usize::from(axes[middle]);
        let offset = to[axis] - points[middle].0[axis];
        let (below, above) = (0..middle, middle + 1..points.len());
        let (near, far) = if offset < 0.0 { (below, above) } else { (above, below) };
        self.search(&points[near.clone()], &axes[near], to, accepts);
        if offset * offset < self.found[N - 1].0 {
            self.offer(&points[middle], to, accepts);
            self.search(&points[far.clone()], &axes[far], to, accepts);
        }
    }

    fn offer(
        &mut self,
        (position, number): &(Position, usize),
        to: &Position,
        accepts: &impl Fn(usize) -> bool,
    ) {
        let distance: f32 = position.iter().zip(to).map(|(a, b)| (a - b) * (a - b)).sum();
        if distance < self.found[N - 1].0 && accepts(*number) {
            let place = self.found.partition_point(|found| found.0 <= distance);
            self.found[place..].rotate_right(1);
            self.found[place] = (distance, *number);
            self.count = N.min(self.count + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn agrees_with_a_full_scan(grid in prop::collection::vec(prop::array::uniform6(0u8..5), 1..300), to in prop::array::uniform6(0f32..4.0)) {
            let points: Vec<(Position, usize)> = grid.iter().map(|point| point.map(f32::from)).zip(0..).collect();
            let distance = |position: &Position| position.iter().zip(&to).map(|(a, b)| (a - b) * (a - b)).sum();
            let mut scan: Vec<f32> = points.iter().filter(|point| point.1 % 3 > 0).map(|point| distance(&point.0)).collect();
            scan.retain(|&distance| distance < 9.0);
            scan.sort_by(f32::total_cmp);
            scan.truncate(4);
            let nearest = Tree::new(points).nearest::<4>(&to, 3.0, |number| number % 3 > 0);
            prop_assert_eq!(nearest.as_slice().iter().map(|found| found.0).collect::<Vec<_>>(), scan);
        }
    }
}
