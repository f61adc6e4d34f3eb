//! The forms that a setting's value can take.

use std::ops::RangeInclusive;

const UNITS: [(&str, u32); 4] = [("G", 30), ("M", 20), ("K", 10), ("", 0)];

/// What kind of value a setting has, for a program that sets it by number.
pub enum Shape {
    /// A whole number.
    Number {
        /// The greatest.
        most: usize,
    },
    /// One of these words.
    Choice(Vec<&'static str>),
    /// Anything else.
    Text,
}

impl Shape {
    /// The number that a value spells, or its place among the choices.
    pub fn number(&self, value: &str) -> Option<usize> {
        match self {
            Self::Number { most } => Bytes(0..=*most).parse(value),
            Self::Choice(words) => words.iter().position(|word| *word == value),
            Self::Text => None,
        }
    }
}

pub trait Form {
    type Value;

    fn parse(&self, text: &str) -> Option<Self::Value>;
    fn show(&self, value: Self::Value) -> String;
    /// Completes "must be ...".
    fn expected(&self) -> String;

    fn shape(&self) -> Shape {
        Shape::Text
    }
}

pub struct Number(pub RangeInclusive<usize>);

impl Form for Number {
    type Value = usize;

    fn shape(&self) -> Shape {
        Shape::Number { most: *self.0.end() }
    }

    fn parse(&self, text: &str) -> Option<usize> {
        text.parse().ok().filter(|number| self.0.contains(number))
    }

    fn show(&self, value: usize) -> String {
        value.to_string()
    }

    fn expected(&self) -> String {
        format!("a number from {} to {}", self.0.start(), self.0.end())
    }
}

/// A number of bytes, with an optional binary unit: `4096`, `4k`, `4KiB`.
pub struct Bytes(pub RangeInclusive<usize>);

impl Form for Bytes {
    type Value = usize;

    fn shape(&self) -> Shape {
        Shape::Number { most: *self.0.end() }
    }

    fn parse(&self, text: &str) -> Option<usize> {
        let text = text.to_ascii_uppercase();
        let text = text.strip_suffix("IB").or(text.strip_suffix('B')).unwrap_or(&text);
        let (digits, shift) =
            UNITS.iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
        digits.trim_end().parse::<usize>().ok()?.checked_mul(1 << shift).filter(|size| self.0.contains(size))
    }

    fn show(&self, value: usize) -> String {
        let exact = UNITS.iter().find(|(_, shift)| value != 0 && value.trailing_zeros() >= *shift);
        exact.map_or(value.to_string(), |(unit, shift)| format!("{}{unit}", value >> shift))
    }

    fn expected(&self) -> String {
        format!("a size from {} to {}", self.show(*self.0.start()), self.show(*self.0.end()))
    }
}

pub struct PowerOfTwo<F>(pub F);

impl<F: Form<Value = usize>> Form for PowerOfTwo<F> {
    type Value = usize;

    fn shape(&self) -> Shape {
        self.0.shape()
    }

    fn parse(&self, text: &str) -> Option<usize> {
        self.0.parse(text).filter(|value| value.is_power_of_two())
    }

    fn show(&self, value: usize) -> String {
        self.0.show(value)
    }

    fn expected(&self) -> String {
        format!("{}, a power of two", self.0.expected())
    }
}

pub struct ZeroOr<F>(pub F);

impl<F: Form<Value = usize>> Form for ZeroOr<F> {
    type Value = usize;

    fn shape(&self) -> Shape {
        self.0.shape()
    }

    fn parse(&self, text: &str) -> Option<usize> {
        Bytes(0..=0).parse(text).or_else(|| self.0.parse(text))
    }

    fn show(&self, value: usize) -> String {
        self.0.show(value)
    }

    fn expected(&self) -> String {
        format!("0, or {}", self.0.expected())
    }
}

pub struct Choice<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Form for Choice<T> {
    type Value = T;

    fn shape(&self) -> Shape {
        Shape::Choice(self.0.iter().map(|(word, _)| *word).collect())
    }

    fn parse(&self, text: &str) -> Option<T> {
        self.0.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value)
    }

    fn show(&self, value: T) -> String {
        self.0.iter().find(|(_, choice)| *choice == value).map_or("", |(word, _)| word).into()
    }

    fn expected(&self) -> String {
        format!("one of {}", self.0.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", "))
    }
}

/// Reads `1`, `yes`, `true`, `on` and their opposites. Any other number is on, as in MVAPICH2.
pub fn switch(text: &str) -> Option<bool> {
    match &*text.trim().to_ascii_lowercase() {
        "yes" | "true" | "on" => Some(true),
        "no" | "false" | "off" => Some(false),
        number => number.parse::<i64>().ok().map(|number| number != 0),
    }
}

pub struct Switch;

impl Form for Switch {
    type Value = bool;

    fn shape(&self) -> Shape {
        Shape::Number { most: 1 }
    }

    fn parse(&self, text: &str) -> Option<bool> {
        switch(text)
    }

    fn show(&self, value: bool) -> String {
        u8::from(value).to_string()
    }

    fn expected(&self) -> String {
        "0 or 1".into()
    }
}

/// Text that the setting's user interprets, with a description of it.
pub struct Text(pub &'static str);

impl Form for Text {
    type Value = String;

    fn parse(&self, text: &str) -> Option<String> {
        Some(text.into())
    }

    fn show(&self, value: String) -> String {
        value
    }

    fn expected(&self) -> String {
        self.0.into()
    }
}
