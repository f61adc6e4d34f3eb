//! Turns rows of settings into a struct, its reader and its description.

use std::ffi::OsString;

use crate::affinity::Affinity;
use crate::value::Form;
use crate::{Launch, Settings};

/// A variable whose value cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{name} is {value:?}, but must be {expected}")]
pub struct Error {
    pub(crate) name: String,
    pub(crate) value: String,
    pub(crate) expected: String,
}

/// One row of the table, in words.
pub struct Description {
    /// The environment variable.
    pub name: &'static str,
    /// The value when the variable is unset or empty.
    pub default: String,
    /// The values that it takes.
    pub expected: String,
    /// The same, for a program.
    pub shape: crate::Shape,
    /// What it does.
    pub meaning: &'static str,
}

macro_rules! settings {
    (
        $(#[doc = $about:literal])+ pub struct $table:ident;
        $($(#[doc = $doc:literal])+ $name:literal => $field:ident: $type:ty = $default:expr, $form:expr;)+
    ) => {
        $(#[doc = $about])+
        #[derive(Clone, Debug)]
        pub struct $table {
            $($(#[doc = $doc])+ pub $field: $type,)+
        }

        impl Default for $table {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl $table {
            pub(crate) const NAMES: &[&str] = &[$($name),+];

            /// Reads the settings through `variable`, which looks a name up.
            pub fn read(
                variable: impl Fn(&'static str) -> Option<std::ffi::OsString>,
            ) -> Result<Self, $crate::Error> {
                Ok(Self { $($field: $crate::table::parse($name, variable($name), $form)?.unwrap_or($default),)+ })
            }

            /// The value of each setting as a user would give it, in the order of [`Self::describe`].
            pub fn values(&self) -> Vec<String> {
                vec![$($form.show(Clone::clone(&self.$field))),+]
            }

            /// These settings, for the manual.
            pub fn describe() -> Vec<$crate::Description> {
                vec![$($crate::Description {
                    name: $name,
                    default: $form.show($default),
                    expected: $form.expected(),
                    shape: $form.shape(),
                    meaning: concat!($($doc),+).trim(),
                },)+]
            }
        }
    };
}
pub(crate) use settings;

/// Every setting of every table.
pub fn describe() -> Vec<Description> {
    [Settings::describe(), Launch::describe(), Affinity::describe()].into_iter().flatten().collect()
}

pub fn names() -> impl Iterator<Item = &'static str> {
    [Settings::NAMES, Launch::NAMES, Affinity::NAMES].into_iter().flatten().copied()
}

/// Whether the setting `name` takes `value`.
pub fn check(name: &str, value: &str) -> Result<(), Error> {
    let only = |wanted| (wanted == name).then(|| value.into());
    Settings::read(only).and(Launch::read(only)).and(Affinity::read(only)).map(drop)
}

pub fn parse<F: Form>(name: &str, text: Option<OsString>, form: F) -> Result<Option<F::Value>, Error> {
    let text = text.unwrap_or_default();
    let text = text.to_string_lossy();
    match text.trim() {
        "" => Ok(None),
        word => form.parse(word).map(Some).ok_or_else(|| Error {
            name: name.to_owned(),
            value: word.to_owned(),
            expected: form.expected(),
        }),
    }
}
