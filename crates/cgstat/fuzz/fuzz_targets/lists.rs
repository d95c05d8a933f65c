#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| cgstat_fuzz::run(input, cgstat::invariants::lists));
