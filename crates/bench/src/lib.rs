//! Internal to flopcast, with no stable API: benchmark executors, sampling and workers.
