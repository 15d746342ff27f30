//! Stackful coroutines that change threads, with granule in the executable.

use crate::migration;

cases! {
    migrate_with_boxes,
    migrate_with_a_ring,
    migrate_with_the_global_allocator,
}

fn migrate_with_boxes() {
    assert_eq!(migration::spoiled_boxes(), 0);
}

fn migrate_with_a_ring() {
    assert_eq!(migration::spoiled_ring_boxes(), 0);
}

fn migrate_with_the_global_allocator() {
    assert_eq!(migration::spoiled_global_boxes(), 0);
}
