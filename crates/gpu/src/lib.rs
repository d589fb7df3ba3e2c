//! Internal to flopcast, with no stable API: run-time bindings to ROCm and CUDA.
