//! Stacks and their names on 64-bit Linux, for x86-64 and AArch64.
//!
//! A sample is taken inside `malloc`, whose caller may hold any lock, even that of the system's unwinder.
//! So the walk here does not allocate, and takes the loader's lock only where the C library has no other
//! way to find a library. It follows the unwind tables, which the crate `gimli` reads, and ends at the
//! first frame that has none. It never guesses from frame pointers.
//!
//! A frame is an address together with the number of the mapping that held it when the sample was taken.
//! So it keeps its meaning after its library has been unloaded, and another loaded in its place.
//!
//! | File | Its job |
//! |---|---|
//! | `loaded` | finds the executable or library at an address |
//! | `rules` | finds a frame's rule in that object's unwind tables |
//! | `stack` | reads the registers and the stack |
//! | `mappings` | remembers each object that a stack has passed through |
//! | `walk` | goes from frame to frame |
//! | `names` | finds each mapping's file at a dump, and reads its symbols |

mod loaded;
mod mappings;
mod names;
mod rules;
mod stack;
mod walk;

pub use names::describe;
pub use walk::capture;

/// Does the work that may allocate or wait, ahead of the first sample. The caller has entered
/// [`SAMPLES`](super::forks::SAMPLES).
pub fn prepare() {
    loaded::prepare(|program| {
        // The executable gets the first number, and so the first place in a profile.
        mappings::number(program);
        rules::prepare(program);
    });
}
