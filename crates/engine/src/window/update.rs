//! What an access does to memory, whether its origin or its target does it.

use std::ops::Range;

use candor_datatype::{Buffer, Kernel, Op, Operand};

use super::control::Gate;
use super::{Action, Call};

/// How much is updated while the gate stays closed.
const PIECE: usize = 64 << 10;
/// How much is updated in ascending order by an update that goes backwards.
const STRETCH: usize = 8 << 10;
/// The longest element that can be compared and swapped.
const LONGEST_SWAP: usize = 16;

impl Gate<'_> {
    /// Does all of an access to `place`, which has just the bytes that take part.
    #[inline(always)]
    pub fn perform(self, action: Action, place: &Buffer, data: &Buffer, result: &Buffer) {
        match action.call {
            Call::Put | Call::Rput => place.copy_range(0, data, 0, place.len()),
            Call::Get | Call::Rget => result.copy_range(0, place, 0, place.len()),
            _ if place.len() == action.element.size() => self.update_element(action, place, data, result),
            _ if place.len() <= PIECE && data.address().is_some() => {
                self.combine(action, place, Operand::Buffer(data, 0), result)
            }
            _ => self.update_in_pieces(action, place, data, result),
        }
    }

    #[inline(never)]
    fn update_element(self, action: Action, place: &Buffer, data: &Buffer, result: &Buffer) {
        let mut operands = [0; 2 * LONGEST_SWAP];
        let operands = &mut operands[..data.len()];
        data.read(0, operands);
        match self.update_word(action, place, operands) {
            Some(old) => result.set_value(old),
            None => self.update_packed(action, place, operands, result),
        }
    }

    /// Updates `place` with a CPU atomic if it is one word and the gate is open, and returns what it held.
    #[inline(always)]
    pub fn update_word(self, action: Action, place: &Buffer, operands: &[u8]) -> Option<u64> {
        let word = place.word().filter(|_| place.len() == action.element.size())?;
        let value = |bytes: &[u8]| match bytes.try_into() {
            Ok(all) => u64::from_le_bytes(all),
            Err(_) => bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)),
        };
        self.pass(
            #[inline(always)]
            || match action.call {
                Call::CompareAndSwap => {
                    let (new, expected) = operands.split_at(place.len());
                    Some(word.compare_and_swap(value(expected), value(new)))
                }
                _ => word.update(action.op, action.element, value(operands)),
            },
        )?
    }

    /// Updates `place` with the gate closed. `old` gets what it held, if the call fetches.
    pub fn update_packed(self, action: Action, place: &Buffer, operands: &[u8], old: &Buffer) {
        if action.call != Call::CompareAndSwap {
            return self.combine(action, place, Operand::Packed(operands), old);
        }
        let (new, expected) = operands.split_at(place.len());
        let held = &mut [0; LONGEST_SWAP][..place.len()];
        self.alone(|| {
            place.read(0, held);
            if held == expected {
                place.write(0, new);
            }
        });
        old.write(0, held);
    }

    #[inline(never)]
    fn update_in_pieces(self, action: Action, place: &Buffer, data: &Buffer, result: &Buffer) {
        let most = PIECE - PIECE % action.element.size();
        for done in (0..place.len()).step_by(most) {
            let len = most.min(place.len() - done);
            let piece =
                |whole: &Buffer| if whole.is_empty() { Buffer::EMPTY } else { whole.slice(done, len) };
            let mut operand = piece(data);
            if operand.address().is_none() {
                operand = operand.snapshot();
            }
            self.combine(action, &piece(place), Operand::Buffer(&operand, 0), &piece(result));
        }
    }

    #[inline(always)]
    fn combine(self, Action { call, op, element }: Action, place: &Buffer, operand: Operand, old: &Buffer) {
        let kernel = Kernel::find(op, element).expect("the operation applies");
        self.alone(
            #[inline(always)]
            || {
                if call.fetches() {
                    old.copy_range(0, place, 0, place.len());
                }
                match op {
                    Op::NoOp => {}
                    _ if place.len() <= STRETCH && place.address().is_some() => {
                        fold(kernel, &operand, place, 0..place.len())
                    }
                    _ => self.fold_in_stretches(kernel, operand, place),
                }
            },
        );
    }

    #[inline(never)]
    fn fold_in_stretches(self, kernel: Kernel, operand: Operand, place: &Buffer) {
        if place.address().is_none() {
            let staged = place.snapshot();
            fold(kernel, &operand, &staged, 0..staged.len());
            return place.copy_from(&staged);
        }
        // Every other update starts where the last one ended, since the nearest cache may still hold that.
        let step = if self.turn_around() { STRETCH - STRETCH % kernel.element_size() } else { place.len() };
        for start in (0..place.len()).step_by(step).rev() {
            fold(kernel, &operand, place, start..place.len().min(start + step));
        }
    }
}

/// Combines some bytes of `operand` into the same bytes of `run`.
#[inline(always)]
fn fold(kernel: Kernel, operand: &Operand, run: &Buffer, bytes: Range<usize>) {
    let operands = [operand.skip(bytes.start), Operand::Buffer(run, bytes.start)];
    run.fold_run(bytes.start, bytes.len(), kernel, operands.into_iter());
}
