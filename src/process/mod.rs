//! The one pool of the process, each thread's heap in it, and allocation by layout.

pub mod checked;
pub mod resize;
pub mod route;
pub mod thread;

#[cfg(test)]
mod refusal_tests;
