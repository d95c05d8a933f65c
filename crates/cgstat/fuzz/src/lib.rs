/// Takes the sizes of the pieces from the first two bytes, and the file from the rest.
pub fn run(input: &[u8], check: fn(&[u8], &[usize])) {
    if let [small, large, contents @ ..] = input {
        check(
            contents,
            &[usize::from(*small) + 1, usize::from(*large) * 20 + 1],
        );
    }
}
