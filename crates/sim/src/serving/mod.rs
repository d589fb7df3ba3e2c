//! Inference: prefill, decode, memory tiers, energy and processing-in-memory.
