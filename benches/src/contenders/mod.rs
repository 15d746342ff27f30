//! Everything that the workloads run through.
//!
//! Most lists are constants, so a contender is compiled only into the binaries that name it. The
//! pool types stay private, since several are sound only under the rules of
//! [`Pool`](crate::workloads::Pool).

/// Declares `$name`, the interface whose pool for objects of type `T` is `$pool`.
macro_rules! interface {
    ($name:ident, $pool:ty) => {
        pub(super) struct $name;

        impl crate::workloads::Interface for $name {
            type Pool<T: crate::workloads::Object> = $pool;
        }
    };
}

mod boxes;
mod classic;
mod raw;
mod slots;
mod typed_peers;

use std::iter;

use crate::workloads::{Demand, Interface, Job, Outcome, Sizes, run, run_typed};

/// A named way to allocate.
#[derive(Clone, Copy)]
pub struct Contender {
    /// Its name on a worker's command line.
    pub name: &'static str,
    /// Runs a job, unless the workload does not suit it.
    pub run: fn(&Job) -> Option<Outcome>,
}

impl Contender {
    const fn typed<I: Interface>(name: &'static str) -> Self {
        let run = run_typed::<I>;
        Self { name, run }
    }
}

/// The name of the contender that reaches the global allocator with such sizes.
pub const fn global(sizes: Sizes) -> &'static str {
    match sizes {
        Sizes::Typed => "std-box",
        Sizes::Mixed => "alloc",
    }
}

/// The process's global allocator, through std's `Box` and through `std::alloc`.
///
/// A static, so that its code is compiled here and not beside the `#[global_allocator]`, where
/// rustc can inline the allocator even without LTO. The default profile thus measures what code in
/// any other crate gets: a call through Rust's shim, with a size that is no longer a constant.
pub static GLOBAL: &[Contender] = &[
    Contender::typed::<boxes::StdBox>(global(Sizes::Typed)),
    Contender { name: global(Sizes::Mixed), run: run::<raw::Mixed> },
];

/// granule's own interfaces.
pub const GRANULE: &[Contender] = &[
    Contender::typed::<boxes::GranuleBox>("box"),
    Contender::typed::<boxes::Ring>("ring"),
    Contender::typed::<boxes::NewMany>("new-many"),
    Contender::typed::<raw::Bulk>("bulk"),
];

/// Crates that allocate objects of one type.
pub const TYPED_PEERS: &[Contender] = &[
    Contender::typed::<typed_peers::SharedArena>("shared_arena"),
    Contender::typed::<typed_peers::Opool>("opool"),
    Contender::typed::<typed_peers::ShardedSlab>("sharded-slab"),
    Contender::typed::<typed_peers::RingAlloc>("ring-alloc"),
];

/// The classic designs that granule draws on. The last is the limit: an unchecked ring.
pub const CLASSIC: &[Contender] = &[
    Contender::typed::<classic::Locked>("mutex"),
    Contender::typed::<classic::Treiber>("treiber"),
    Contender::typed::<classic::BlindSweep>("blind-sweep"),
    Contender::typed::<classic::Limit>("limit"),
];

/// The names in [`GRANULE`]. Unlike the list, they do not bring its code into a binary.
pub const GRANULE_NAMES: [&str; GRANULE.len()] = names(GRANULE);
/// The names in [`TYPED_PEERS`].
pub const TYPED_PEER_NAMES: [&str; TYPED_PEERS.len()] = names(TYPED_PEERS);
/// The names in [`CLASSIC`].
pub const CLASSIC_NAMES: [&str; CLASSIC.len()] = names(CLASSIC);

const fn names<const N: usize>(list: &[Contender]) -> [&'static str; N] {
    let mut names = [""; N];
    let mut index = 0;
    while index < N {
        names[index] = list[index].name;
        index += 1;
    }
    names
}

/// One pool for each thread.
fn per_thread<P>(demand: Demand, open: impl FnMut() -> P) -> Vec<P> {
    iter::repeat_with(open).take(demand.threads).collect()
}
