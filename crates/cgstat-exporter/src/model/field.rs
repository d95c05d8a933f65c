//! A value that a file may or may not have given.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Field<T> {
    Present(T),
    /// The kernel has no such file or key here, or nobody asked for it. Another may stand in.
    #[default]
    Absent,
    /// It is there but could not be read, which has been counted. Nothing may stand in for it.
    Faulty,
}

impl<T> Field<T> {
    pub fn value(self) -> Option<T> {
        match self {
            Self::Present(value) => Some(value),
            Self::Absent | Self::Faulty => None,
        }
    }

    pub fn and_then<U>(self, next: impl FnOnce(T) -> Field<U>) -> Field<U> {
        match self {
            Self::Present(value) => next(value),
            Self::Absent => Field::Absent,
            Self::Faulty => Field::Faulty,
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Field<U> {
        self.and_then(|value| Field::Present(convert(value)))
    }

    pub fn or_if_absent(self, stand_in: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Absent => stand_in(),
            other => other,
        }
    }

    pub fn as_ref(&self) -> Field<&T> {
        match self {
            Self::Present(value) => Field::Present(value),
            Self::Absent => Field::Absent,
            Self::Faulty => Field::Faulty,
        }
    }
}

impl<T> From<Option<T>> for Field<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Self::Present)
    }
}
