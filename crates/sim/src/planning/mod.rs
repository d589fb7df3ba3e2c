//! Layout search, scaling, cost and what-if studies.
