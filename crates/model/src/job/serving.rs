//! The `serving` table.

use flopcast_core::DType;

use super::StackDate;

super::optional_table! {
    /// One batch of requests, in place of `training`.
    #[serde(deny_unknown_fields)]
    Serving {
        batch_size: u64,
        input_tokens: u64,
        output_tokens: u64,
        /// The format of the weights.
        precision: DType,
        kv_dtype: DType,
        engine: String,
        stack_date: StackDate,
    }
}
