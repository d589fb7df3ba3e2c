//! Reports on profiles and regressions.
