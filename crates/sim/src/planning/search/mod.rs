//! The search for the fastest layouts that fit.

mod result;

pub use result::{Closest, FoundLayout, SearchResult, TradePoint};
