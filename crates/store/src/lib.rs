//! Internal to flopcast, with no stable API: profiles and regression statistics.
