//! Names the Cargo features that this build lacks.

const FEATURES: [(&str, bool); 3] = [
    ("podman-labels", cfg!(feature = "podman-labels")),
    ("tls", cfg!(feature = "tls")),
    ("top", cfg!(feature = "top")),
];

/// What `--version` prints after the program's name. `None` if the build has every feature.
pub fn long_version() -> Option<String> {
    let left_out = FEATURES.iter().filter(|(_, is_built)| !is_built);
    let names = left_out
        .map(|&(name, _)| name)
        .collect::<Vec<_>>()
        .join(", ");
    let version = env!("CARGO_PKG_VERSION");
    (!names.is_empty()).then(|| format!("{version}\nbuilt without the Cargo features: {names}"))
}
