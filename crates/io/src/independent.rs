//! Accesses that one rank makes by itself.
#![allow(unsafe_code, reason = "a sieve's window is selected from")]

use candor_datatype::{Buffer, Runs};

use crate::hints::Use;
use crate::memory::{Window, fill_bytes, with_bytes};
use crate::{Access, Direction, File, Region, Result};

/// A read costs about as much as copying this many more bytes, so pieces that are closer are read together.
const WORTH_A_READ: usize = 8 << 10;
/// Making and removing a mapping costs less than so many writes.
const WORTH_A_MAPPING: usize = 128;
/// It bounds the page tables, and the file's pages that count as the rank's memory.
const LONGEST_MAPPING: usize = 16 << 20;

impl File {
    /// Makes an access, and says how many bytes it moved: fewer than asked only if a read met the end of the file.
    pub fn access(&self, access: &Access) -> Result<usize> {
        let Access { direction, region, data, hints, is_atomic } = access;
        if region.is_empty() {
            return Ok(0);
        }
        let _lock = self.storage.protect(*direction, region.span(), *is_atomic)?;
        if let Some(offset) = region.only_piece().filter(|_| data.address().is_some()) {
            return match direction {
                Direction::Read => fill_bytes(data, |bytes| self.storage.read(offset, bytes)),
                Direction::Write => {
                    with_bytes(data, |bytes| self.storage.write(offset, bytes).map(|()| bytes.len()))
                }
            };
        }
        let is_read = *direction == Direction::Read;
        let may_sieve = is_read
            && hints.sieving != Use::Disable
            && region.ascends()
            && region.span().len() > region.len();
        let stage = if is_read { hints.read_stage } else { hints.write_stage };
        let (mut rest, mut done) = (region.clone(), 0);
        while !rest.is_empty() {
            let part = match data.address() {
                _ if may_sieve => rest.take_below(rest.span().start + stage),
                Some(_) => rest.take(usize::MAX),
                None => rest.take(stage),
            };
            let data = data.slice(done, part.len());
            let moved = match direction {
                Direction::Write => self.write_pieces(&part, &data)?,
                Direction::Read
                    if may_sieve && (hints.sieving == Use::Enable || is_dense(&part, part.run_count())) =>
                {
                    self.sieve(&part, &data)?
                }
                Direction::Read => self.read_pieces(&part, &data)?,
            };
            done += moved;
            if moved < part.len() {
                break;
            }
        }
        Ok(done)
    }

    fn write_pieces(&self, region: &Region, data: &Buffer) -> Result<usize> {
        with_bytes(data, |bytes| {
            let mut rest = region.clone();
            let mapped = self.write_mapped(&mut rest, bytes)?;
            rest.pieces().try_fold(mapped, |done, piece| {
                self.storage.write(piece.start, &bytes[done..][..piece.len()]).map(|()| done + piece.len())
            })
        })
    }

    /// Takes what it can from `rest` if that pays, and says how much. Plain writes find the cause of any failure.
    fn write_mapped(&self, rest: &mut Region, bytes: &[u8]) -> Result<usize> {
        if !(self.storage.is_mappable && is_worth_mapping(rest)) {
            return Ok(0);
        }
        // The last byte goes first, since a mapping cannot make the file longer.
        self.storage.write(rest.span().end - 1, &bytes[bytes.len() - 1..])?;
        let mut done = 0;
        while !rest.is_empty() {
            let part = rest.clone().take_below(rest.span().start + LONGEST_MAPPING);
            let mapping = self.storage.map(part.span());
            let moved =
                mapping.map_or(0, |mapping| mapping.scatter(part.pieces(), &bytes[done..][..part.len()]));
            done += rest.take(moved).len();
            if moved < part.len() {
                break;
            }
        }
        Ok(done)
    }

    fn read_pieces(&self, region: &Region, data: &Buffer) -> Result<usize> {
        fill_bytes(data, |bytes| {
            let mut done = 0;
            for piece in region.pieces() {
                let read = self.storage.read(piece.start, &mut bytes[done..][..piece.len()])?;
                done += read;
                if read < piece.len() {
                    break;
                }
            }
            Ok(done)
        })
    }

    /// Reads all that a region spans, and picks its bytes out.
    fn sieve(&self, region: &Region, data: &Buffer) -> Result<usize> {
        let (span, mut window) = (region.span(), self.swap_window(Window::default()));
        window.move_to(span.clone());
        let read = fill_bytes(&window.at(span.clone()), |bytes| self.storage.read(span.start, bytes))?;
        let present = region.clone().take_below(span.start + read);
        // SAFETY: the window stays as it is until the copy is over.
        data.copy_from(&unsafe { window.select(&present.runs().collect::<Vec<Runs>>()) });
        self.swap_window(window);
        Ok(present.len())
    }
}

fn is_dense(region: &Region, pieces: usize) -> bool {
    region.span().len() < pieces * WORTH_A_READ && pieces > 1
}

/// A mapping reads each page that it writes, as `write` does only for a piece that is shorter than a page.
fn is_worth_mapping(region: &Region) -> bool {
    let has_gaps = region.len() >= WORTH_A_MAPPING && region.ascends() && region.span().len() > region.len();
    let pieces = if has_gaps { region.run_count() } else { 0 };
    pieces >= WORTH_A_MAPPING
        && is_dense(region, pieces)
        && region.len() < pieces * rustix::param::page_size()
}
