//! The clock of the thread that stands for a GPU. It stops while other processes have the core.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use flopcast_gpu::thread_time;

/// Some sandboxes count a thread's time only in scheduler ticks.
static IS_FINE: LazyLock<bool> = LazyLock::new(|| {
    let (first, second) = (thread_time(), thread_time());
    first < second && second - first < Duration::from_millis(1)
});

pub fn time(work: impl FnOnce()) -> Duration {
    let (own, wall) = (IS_FINE.then(thread_time), Instant::now());
    work();
    own.map_or_else(|| wall.elapsed(), |own| thread_time() - own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_without_the_core_is_not_counted() {
        let away = Duration::from_millis(50);
        assert_eq!(time(|| std::thread::sleep(away)) < away, *IS_FINE);
    }
}
