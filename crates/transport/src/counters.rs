//! Makes a table of counters from a list of what they count.

/// Defines `Counter`, with these variants, and `Counters`.
#[macro_export]
macro_rules! counters {
    ($($(#[doc = $doc:literal])+ $name:ident,)+) => {
        /// Something that is counted.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter {
            $($(#[doc = $doc])+ $name,)+
        }

        impl Counter {
            /// Every counter.
            pub const ALL: &[Self] = &[$(Self::$name,)+];

            /// What it counts, as a sentence.
            pub fn meaning(self) -> &'static str {
                [$(concat!($($doc),+)),+][self as usize].trim()
            }

            /// Its name, in lower case with underscores.
            pub fn name(self) -> String {
                let mut name = String::new();
                for letter in format!("{self:?}").chars() {
                    name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
                    name.push(letter.to_ascii_lowercase());
                }
                name
            }
        }

        /// The value of every [`Counter`].
        #[derive(Clone, Debug)]
        pub struct Counters([u64; Counter::ALL.len()]);

        impl Default for Counters {
            fn default() -> Self {
                Self([0; Counter::ALL.len()])
            }
        }

        impl Counters {
            #[inline(always)]
            pub(crate) fn count(&mut self, counter: Counter) {
                self.0[counter as usize] += 1;
            }
        }

        impl std::ops::Index<Counter> for Counters {
            type Output = u64;

            fn index(&self, counter: Counter) -> &u64 {
                &self.0[counter as usize]
            }
        }
    };
}
