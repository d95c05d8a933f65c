//! A guide by task. Each page ends with a whole program, which is also in the crate's `examples`.

#[doc = include_str!("sizing.md")]
#[doc = concat!("```no_run\n", include_str!("../../examples/size_cache.rs"), "```")]
pub mod sizing {}

#[doc = include_str!("sampling.md")]
#[doc = concat!("```no_run\n", include_str!("../../examples/sample_service.rs"), "```")]
pub mod sampling {}

#[doc = include_str!("jobs.md")]
#[doc = concat!("```no_run\n", include_str!("../../examples/account_job.rs"), "```")]
pub mod jobs {}

#[doc = include_str!("exporting.md")]
#[cfg_attr(feature = "prometheus", doc = "```no_run")]
#[cfg_attr(not(feature = "prometheus"), doc = "```text")]
#[doc = include_str!("../../examples/export_metrics.rs")]
#[doc = "```"]
pub mod exporting {}

#[doc = include_str!("waiting.md")]
#[doc = concat!("```no_run\n", include_str!("../../examples/wait_for_pressure.rs"), "```")]
pub mod waiting {}

#[doc = include_str!("testing.md")]
#[cfg_attr(feature = "fake", doc = "```")]
#[cfg_attr(not(feature = "fake"), doc = "```text")]
#[doc = include_str!("../../examples/test_with_fakes.rs")]
#[doc = "```"]
pub mod testing {}
