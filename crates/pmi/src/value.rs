//! Values of any bytes and length, in a store that takes only short words.
//!
//! A value goes in hexadecimal pieces, of which all but the last end in a mark.

use crate::Error;
use crate::wire::{self, MAX_VALUE};

const MORE: char = '+';
/// With its key, a piece also fits the 1024 bytes that some launchers allow a whole line.
const PIECE_BYTES: usize = MAX_VALUE * 3 / 8;

fn piece_key(key: &str, rank: u32, index: usize) -> String {
    format!("{key}.{rank}.{index}")
}

/// The keys and words under which `rank` stores `value`.
pub fn split(key: &str, rank: u32, value: &[u8]) -> impl Iterator<Item = (String, String)> {
    let last = value.len() / PIECE_BYTES;
    (0..=last).map(move |index| {
        let piece = value.iter().skip(index * PIECE_BYTES).take(PIECE_BYTES);
        // The leading letter keeps an empty piece from being an empty word.
        let mut word = String::from("x");
        word.extend(piece.map(|byte| format!("{byte:02x}")));
        word.extend((index < last).then_some(MORE));
        (piece_key(key, rank, index), word)
    })
}

/// Puts together what [`split`] made, from the words that `get` finds.
pub fn join(
    key: &str,
    rank: u32,
    mut get: impl FnMut(&str) -> Result<String, Error>,
) -> Result<Vec<u8>, Error> {
    let mut value = Vec::new();
    for index in 0.. {
        let word = get(&piece_key(key, rank, index))?;
        let piece = word.strip_prefix('x').and_then(|digits| decode(digits.trim_end_matches(MORE)));
        value.extend(piece.ok_or_else(|| wire::unexpected(&word))?);
        if !word.ends_with(MORE) {
            break;
        }
    }
    Ok(value)
}

fn decode(digits: &str) -> Option<Vec<u8>> {
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok()).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn values_of_any_length_read_back() {
        for length in [0, 1, PIECE_BYTES - 1, PIECE_BYTES, PIECE_BYTES + 1, 5000] {
            let value: Vec<u8> = (0..length).map(|index| index as u8).collect();
            let store: HashMap<_, _> = split("key", 7, &value).collect();
            assert!(store.values().all(|word| wire::field(word, MAX_VALUE).is_ok()));
            assert_eq!(join("key", 7, |key| Ok(store[key].clone())).unwrap(), value);
        }
    }
}
