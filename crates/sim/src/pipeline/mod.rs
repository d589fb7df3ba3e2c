//! Pipeline schedules, simulated event by event.
