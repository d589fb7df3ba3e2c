//! Layout search, scaling, cost and what-if studies.

mod layout;
pub mod scale;
pub mod search;

pub use layout::LayoutSummary;
pub use scale::{ScalePoint, ScaleResult};
pub use search::{FoundLayout, SearchResult};
