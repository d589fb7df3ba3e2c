//! Reading a GPU's clocks while it works, since a reading taken afterwards would show idle ones.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use flopcast_gpu::{Monitor, Reading};

const PERIOD: Duration = Duration::from_millis(25);

pub struct Watch {
    /// Dropping it stops the reader.
    running: Sender<()>,
    reader: JoinHandle<Vec<Reading>>,
}

impl Watch {
    pub fn start(monitor: Arc<Monitor>) -> Self {
        let (running, stopped) = mpsc::channel();
        let reader = thread::spawn(move || {
            let mut readings = vec![monitor.read()];
            while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                readings.push(monitor.read());
            }
            readings
        });
        Self { running, reader }
    }

    /// The readings, evenly spaced and oldest first.
    pub fn finish(self) -> Vec<Reading> {
        drop(self.running);
        self.reader.join().unwrap_or_default()
    }
}

/// The last reading of each of `count` equal spans.
pub fn spread(readings: &[Reading], count: usize) -> impl Iterator<Item = Option<Reading>> {
    (1..=count).map(move |span| readings[..(span * readings.len()).div_ceil(count)].last().copied())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sample_gets_the_reading_nearest_its_end() {
        let clocks = |readings: u8, samples| {
            let reading = |index| Reading { clock_mhz: Some(f64::from(index)), ..Reading::default() };
            let readings: Vec<Reading> = (0..readings).map(reading).collect();
            spread(&readings, samples).filter_map(|reading| reading?.clock_mhz).collect::<Vec<_>>()
        };
        assert_eq!(clocks(6, 3), [1.0, 3.0, 5.0]);
        assert_eq!(clocks(2, 4), [0.0, 0.0, 1.0, 1.0]);
        assert!(clocks(0, 2).is_empty());
    }
}
