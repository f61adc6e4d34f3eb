//! Reads the debug information of a program and its libraries.

use std::collections::HashMap;

use addr2line::Loader;
use candor_diagnose::Frame;
use candor_diagnose::report::{Place, Symbols};

/// The files that have been opened so far. One that this host lacks gives no places.
#[derive(Default)]
pub struct DebugInfo(HashMap<String, Option<Loader>>);

impl Symbols for DebugInfo {
    fn resolve(&mut self, frame: &Frame) -> Vec<Place> {
        let file = self.0.entry(frame.file.clone()).or_insert_with(|| Loader::new(&frame.file).ok());
        let Some(file) = file else { return Vec::new() };
        let mut places = Vec::new();
        if let Ok(mut functions) = file.find_frames(frame.address) {
            while let Ok(Some(addr2line::Frame { function, location, .. })) = functions.next() {
                places.push(Place {
                    function: function.and_then(|function| Some(function.demangle().ok()?.into())),
                    line: location.and_then(|location| Some((location.file?.into(), location.line?))),
                });
            }
        }
        if places.is_empty() {
            places.push(Place::default());
        }
        if let Some(Place { function: function @ None, .. }) = places.last_mut() {
            *function = file
                .find_symbol(frame.address)
                .map(|name| addr2line::demangle_auto(name.into(), None).into());
        }
        places
    }
}
