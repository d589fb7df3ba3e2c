//! The projection of one training step.
