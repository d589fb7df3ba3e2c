//! Layout search, scaling, cost and what-if studies.

mod layout;
pub mod scale;
pub mod search;
pub mod study;
pub mod what_if;

pub use layout::LayoutSummary;
pub use scale::{ScalePoint, ScaleResult};
pub use search::{FoundLayout, SearchResult};
