//! The pages of `search` and `scale`.

mod scale;
mod search;
#[cfg(test)]
mod tests;

pub use scale::scale_page;
pub use search::search_page;
