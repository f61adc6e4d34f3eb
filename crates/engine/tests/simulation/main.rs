//! Whole jobs in one thread: the shipped engine over a simulated network and over real shared memory.

mod cases;
mod collectives;
mod communicators;
mod deadlocks;
mod disagreement;
mod fetching;
mod flow_control;
mod job;
mod matching;
mod member;
mod memory;
mod one_sided;
mod persistent_collectives;
mod placed;
mod requests;
mod rings;
mod short_cuts;
mod slots;
mod window;
