//! Internal to flopcast, with no stable API: kernel and network models, and profile look-up.
