//! Workloads: subtrees of cgroups with one head each, on every kind of kernel.
