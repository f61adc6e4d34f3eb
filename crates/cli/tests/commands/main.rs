//! Runs the commands as a user would, from a shell. The ranks are shell scripts and small C programs.

mod compiler;
mod ending;
mod launch_lines;
mod shell;
mod start;
mod streams;
mod swap;
