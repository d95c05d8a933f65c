//! A guide by task. Each page ends with a whole program, which is also in the crate's `examples`.

#[doc = include_str!("exporting.md")]
#[cfg_attr(feature = "prometheus", doc = "```no_run")]
#[cfg_attr(not(feature = "prometheus"), doc = "```ignore")]
#[doc = include_str!("../../examples/export_metrics.rs")]
#[doc = "```"]
pub mod exporting {}

#[doc = include_str!("waiting.md")]
#[doc = concat!("```no_run\n", include_str!("../../examples/wait_for_pressure.rs"), "```")]
pub mod waiting {}
