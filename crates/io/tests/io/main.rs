//! Views, plans and accesses against a plain list of offsets. Each case has a seed.

mod accesses;
mod model;
mod plans;
mod ranks;
mod views;
