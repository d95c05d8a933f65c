//! Set-up shared by the benchmarks.
