//! A guide by task. Each page ends with a whole program, which is also in the crate's `examples`.
