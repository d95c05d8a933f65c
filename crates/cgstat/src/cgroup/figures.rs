//! Sets of figures from several files, in which each failure costs only its own figures.

use super::reader::{Files, Reader, Tree};
use crate::{Error, ErrorKind, File, Result, Row, Value};

#[derive(Default)]
pub(super) struct Reading {
    has_data: bool,
    removal: Option<Error>,
    first_error: Option<Error>,
}

impl Reading {
    #[inline]
    pub(super) fn read<T: Value>(&mut self, files: &mut Files<'_>, file: File<T>) -> Option<T> {
        let mut value = None;
        self.keep(files.read_into(&file, &mut value));
        if let Some(error) = value.as_ref().and_then(T::first_error) {
            self.first_error
                .get_or_insert_with(|| files.name(error.clone()));
        }
        value
    }

    pub(super) fn for_each_row<T: Row>(
        &mut self,
        files: &mut Files<'_>,
        file: &File<T>,
        mut visit: impl FnMut(T),
    ) {
        let mut first_bad = None;
        let found = files.rows(file, |rows| {
            for row in rows {
                match row {
                    Ok(row) => visit(row),
                    Err(error) => _ = first_bad.get_or_insert(error),
                }
            }
            Ok(())
        });
        self.keep(found);
        if let Some(error) = first_bad {
            self.note(files.name(error));
        }
    }

    #[inline]
    fn keep<T>(&mut self, result: Result<Option<T>>) -> Option<T> {
        let value = result.unwrap_or_else(|error| {
            self.note(error);
            None
        });
        self.has_data |= value.is_some();
        value
    }

    #[cold]
    fn note(&mut self, error: Error) {
        match error.is_absent() {
            true => self.removal.get_or_insert(error),
            false => self.first_error.get_or_insert(error),
        };
    }

    /// The first error, as a failure if nothing was read from `tree`.
    #[inline]
    pub(super) fn finish(
        self,
        reader: &Reader<'_>,
        tree: Option<Tree<'_>>,
        when_absent: &'static str,
    ) -> Result<Option<Error>> {
        if self.has_data {
            return Ok(self.first_error);
        }
        self.first_error.or(self.removal).map_or(Ok(()), Err)?;
        tree.map_or(Ok(()), |tree| reader.confirm(tree))?;
        Err(reader
            .cgroup
            .primary()
            .error(ErrorKind::NotFound, when_absent))
    }
}

/// Declares a set of figures, each optional and with an accessor.
macro_rules! figures {
    ($(#[$doc:meta])+ $type:ident { $($(#[$figure_doc:meta])+ $figure:ident: $value:ty,)+ } $($private:ident: $private_type:ty,)*) => {
        $(#[$doc])+
        ///
        /// An accessor gives `None` if the kernel does not report that figure for this cgroup.
        #[derive(Clone, Debug, PartialEq)]
        pub struct $type {
            $($figure: Option<$value>,)+
            $($private: $private_type,)*
            first_error: Option<$crate::Error>,
        }

        impl $type {
            fn absent($($private: $private_type,)*) -> Self {
                Self { $($figure: None,)+ $($private,)* first_error: None }
            }

            $(
                $(#[$figure_doc])+
                pub fn $figure(&self) -> Option<$value> {
                    self.$figure.clone()
                }
            )+

            /// The first file or line that was there but could not be read, if any.
            pub fn first_error(&self) -> Option<&$crate::Error> {
                self.first_error.as_ref()
            }
        }

        #[cfg(feature = "serde")]
        $crate::serialize::records!($type { $($figure,)+ first_error });
    };
}
pub(super) use figures;

/// Declares what happened between two samples: the time, and figures that are each optional.
macro_rules! rates {
    ($(#[$doc:meta])+ $type:ident { $($(#[$figure_doc:meta])+ $figure:ident: $value:ty,)+ }) => {
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $type {
            elapsed: std::time::Duration,
            $($figure: Option<$value>,)+
        }

        impl $type {
            /// The time between the samples, by the monotonic clock.
            pub fn elapsed(&self) -> std::time::Duration {
                self.elapsed
            }

            $(
                $(#[$figure_doc])+
                pub fn $figure(&self) -> Option<$value> {
                    self.$figure
                }
            )+
        }

        #[cfg(feature = "serde")]
        $crate::serialize::records!($type { elapsed, $($figure,)+ });
    };
}
pub(super) use rates;
