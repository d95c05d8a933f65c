//! Keys of files that have one on each line, and the events that v2 counts twice.

use cgstat::Value;

use crate::cgroups::reader::{Reader, Source};
use crate::model::Field;

/// A key that is missing from a file with a bad line may have been on that line.
pub fn key<T: Value, V>(file: &Field<T>, get: impl FnOnce(&T) -> Option<V>) -> Field<V> {
    file.as_ref().and_then(|file| match get(file) {
        None if file.first_error().is_some() => Field::Faulty,
        value => value.into(),
    })
}

/// How many of the events in a cgroup's `plain` file happened in the cgroup itself.
///
/// A kernel that has the `local` file counts descendants in the plain one. An older kernel has only
/// the plain file, and that is local: so it was with memory until Linux 5.2, and pids until 6.11.
pub fn own_share<T: Value>(
    files: &mut Reader<'_>,
    in_plain: Field<u64>,
    [plain, local]: [Source<T>; 2],
    get: fn(&T) -> Option<u64>,
) -> Field<u64> {
    if in_plain.value().is_none_or(|count| count == 0) {
        return in_plain;
    }
    // The local file is also missing if the cgroup has just been removed. The plain one is then
    // gone too, so reading it again keeps the descendants' events from passing for the cgroup's.
    key(&files.read(local), get).or_if_absent(|| key(&files.read(plain), get))
}
