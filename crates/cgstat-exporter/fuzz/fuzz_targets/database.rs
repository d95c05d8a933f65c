#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| cgstat_exporter_fuzz::invariants::database(input));
