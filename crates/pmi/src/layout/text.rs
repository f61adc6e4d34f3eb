//! A layout as launchers write it: `(vector,(first_host,hosts,ranks_per_host),...)`.
//!
//! The list repeats until every rank is placed. Hydra also writes a lone host number for one rank, and
//! `[...]xN` for a part that repeats.

use std::fmt;

use super::{Block, Layout};

/// Brackets nest no deeper than this, which bounds the reader's stack.
const MAX_DEPTH: usize = 8;

impl Layout {
    /// Reads the layout of `size` ranks, or gives `None` if `text` is not one.
    pub fn parse(text: &str, size: u32) -> Option<Self> {
        let mut reader = Reader { rest: text, size: size as usize };
        reader.skip("(vector,")?;
        let hosts = reader.list(0).filter(|hosts| !hosts.is_empty())?;
        reader.skip(")")?;
        Some(Self::from_hosts(hosts.iter().cycle().take(size as usize)))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "(vector")?;
        for Block { first_host, hosts, ranks_per_host, .. } in &self.blocks {
            write!(f, ",({first_host},{hosts},{ranks_per_host})")?;
        }
        write!(f, ")")
    }
}

struct Reader<'a> {
    rest: &'a str,
    size: usize,
}

impl Reader<'_> {
    fn skip(&mut self, word: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(word)?;
        Some(())
    }

    fn number(&mut self, then: &str) -> Option<usize> {
        let digits = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let number: u32 = self.rest[..digits].parse().ok()?;
        self.rest = &self.rest[digits..];
        self.skip(then).map(|()| number as usize)
    }

    /// The host of each rank that a list places, as far as the job's size.
    fn list(&mut self, depth: usize) -> Option<Vec<usize>> {
        let mut placed = Vec::new();
        loop {
            let room = self.size - placed.len();
            if self.skip("(").is_some() {
                let (first, hosts, ranks) = (self.number(",")?, self.number(",")?, self.number(")")?);
                placed.extend((0..hosts * ranks).take(room).map(|index| first + index / ranks));
            } else if depth < MAX_DEPTH && self.skip("[").is_some() {
                let part = self.list(depth + 1)?;
                self.skip("]x")?;
                placed.extend(part.iter().cycle().take(room.min(part.len() * self.number("")?)));
            } else {
                placed.extend(std::iter::repeat_n(self.number("")?, room.min(1)));
            }
            if self.skip(",").is_none() {
                return Some(placed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(text: &str, size: u32) -> Option<Vec<u32>> {
        let layout = Layout::parse(text, size)?;
        Some((0..size).map(|rank| layout.host_of(rank)).collect())
    }

    #[test]
    fn reads_what_launchers_write() {
        assert_eq!(hosts("(vector,(0,1,1))", 3).unwrap(), [0, 0, 0]);
        assert_eq!(hosts("(vector,(0,2,2))", 5).unwrap(), [0, 0, 1, 1, 0]);
        assert_eq!(hosts("(vector,(7,1,2),(3,1,1))", 3).unwrap(), [0, 0, 1]);
        assert_eq!(hosts("(vector,[0,(1,1,2)]x2,2)", 7).unwrap(), [0, 1, 1, 0, 1, 1, 2]);
        assert_eq!(hosts("(vector,(0,4000000000,4000000000))", 2).unwrap(), [0, 0]);
    }

    #[test]
    fn anything_else_is_no_layout() {
        let deep = format!("(vector,{}0", "[".repeat(100_000));
        for text in ["", "(vector)", "(vector,(0,1))", "(vector,(0,9,0))", "(vector,(0,1,1)", &deep] {
            assert_eq!(hosts(text, 2), None);
        }
    }

    #[test]
    fn mutants_that_are_layouts_read_back_alike() {
        for text in candor_fuzz::text_mutants(&["(vector,(7,1,2),(3,1,1))", "(vector,[0,(1,1,2)]x2,2)"]) {
            if let Some(layout) = Layout::parse(&text, 9) {
                assert_eq!(hosts(&layout.to_string(), 9), hosts(&text, 9), "{text}");
            }
        }
    }
}
