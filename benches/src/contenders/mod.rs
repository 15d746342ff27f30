//! What the workloads run through, other than the global allocator.
//!
//! The lists are constants, so a contender is compiled only into the binaries that name it. The
//! pool types stay private, since several are sound only under the rules of
//! [`Pool`](granule_workloads::Pool).

mod classic;
mod own;
mod slots;
mod typed_peers;

use granule_workloads::Contender;

/// granule's own interfaces.
pub const GRANULE: &[Contender] = &[
    Contender::typed::<own::GranuleBox>("box"),
    Contender::typed::<own::Ring>("ring"),
    Contender::typed::<own::NewMany>("new-many"),
    Contender::typed::<own::Bulk>("bulk"),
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
