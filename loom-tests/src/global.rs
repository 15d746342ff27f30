//! The fast paths and the slow ones behind them, with a model in place of the thread-locals.

#![allow(improper_ctypes_definitions, dead_code, reason = "the models use only a part")]

#[path = "thread.rs"]
pub mod thread;

#[path = "../../src/global/bulk.rs"]
pub mod bulk;
#[path = "../../src/global/checked.rs"]
mod checked;
#[path = "../../src/global/fast.rs"]
pub mod fast;
#[path = "../../src/global/free.rs"]
mod free;
#[path = "../../src/global/sampling_off.rs"]
mod sampling;
#[path = "../../src/global/slow.rs"]
mod slow;
#[path = "../../src/global/tick.rs"]
mod tick;
