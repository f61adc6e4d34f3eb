//! Names the places in a program's source that frames stand for.

use std::path::Path;

use crate::{Frame, Stack, text};

/// How many frames a backtrace shows.
const DEPTH: usize = 16;
/// Stands for the further frames of a recursion.
const AGAIN: &str = "the same, again and again";

/// Reads debug information.
pub trait Symbols {
    /// The functions that a frame is in, innermost first: more than one where calls were inlined.
    fn resolve(&mut self, frame: &Frame) -> Vec<Place>;
}

/// As much as is known of a place in a program.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// Its function.
    pub function: Option<String>,
    /// Its source file and line.
    pub line: Option<(String, u32)>,
}

fn last_part(path: &str) -> String {
    text::plain(&Path::new(path).file_name().unwrap_or_default().to_string_lossy())
}

/// The line if it is known, and else what `addr2line` would need to find it.
fn locate(place: &Place, frame: &Frame) -> String {
    match &place.line {
        Some((file, line)) => format!("{}:{line}", last_part(file)),
        None => format!("{}+{:#x}", last_part(&frame.file), frame.address),
    }
}

fn name(place: &Place, frame: &Frame) -> String {
    match &place.function {
        Some(function) => format!("{} ({})", text::plain(function), locate(place, frame)),
        None => locate(place, frame),
    }
}

/// The one place that says best where a thread is: its innermost line of source, or else its innermost frame.
pub fn site(stack: &Stack, symbols: &mut dyn Symbols) -> Option<String> {
    let mut places = stack
        .callers()
        .iter()
        .take(DEPTH)
        .map(|frame| (symbols.resolve(frame).into_iter().next().unwrap_or_default(), frame));
    let innermost = places.next()?;
    Some(match std::iter::once(innermost.clone()).chain(places).find(|(place, _)| place.line.is_some()) {
        Some((place, frame)) => locate(&place, frame),
        None => name(&innermost.0, innermost.1),
    })
}

/// A line for each function, from the innermost up to `main`.
pub fn backtrace(stack: &Stack, symbols: &mut dyn Symbols) -> Vec<String> {
    let mut lines = Vec::new();
    for (depth, frame) in stack.frames.iter().enumerate() {
        if stack.frames[..depth].ends_with(&[frame.clone(), frame.clone()]) {
            lines.extend((lines.last().is_some_and(|line| line != AGAIN)).then(|| AGAIN.into()));
            continue;
        }
        lines.extend(stack.call.iter().filter(|(_, inside)| *inside == depth).map(|(call, _)| call.clone()));
        let mut places = symbols.resolve(frame);
        if places.is_empty() {
            places.push(Place::default());
        }
        lines.extend(places.iter().map(|place| name(place, frame)));
        if places.iter().any(|place| place.function.as_deref() == Some("main")) {
            break;
        }
        if lines.len() >= DEPTH {
            lines.push("...".into());
            break;
        }
    }
    lines
}
