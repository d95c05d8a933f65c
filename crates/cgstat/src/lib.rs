//! Reads Linux cgroup statistics without allocating.
