//! Kernel timings from other tools' output.
