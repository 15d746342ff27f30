//! `Granule` as the allocator of one collection.

use std::alloc::{Allocator, Layout};
use std::ptr::NonNull;

use granule::Granule;

#[test]
#[cfg(feature = "allocator-api2")]
fn hash_map_matches_stds() {
    let mut ours = hashbrown::HashMap::with_hasher_in(std::hash::RandomState::new(), Granule);
    let mut model = std::collections::HashMap::new();
    let mut rng = fastrand::Rng::with_seed(0);
    for step in 0..200_000 {
        let key = rng.u32(..50_000);
        match rng.u16(..3000) {
            0 => ours.shrink_to_fit(),
            1..1000 => assert_eq!(ours.remove(&key), model.remove(&key)),
            _ => assert_eq!(ours.insert(key, step), model.insert(key, step)),
        }
    }
    assert_eq!(model, ours.into_iter().collect());
}

#[test]
fn vec_grows_and_shrinks_through_every_size() {
    let mut numbers = Vec::new_in(Granule);
    (0..3_000_000_u32).for_each(|n| numbers.push(n));
    while !numbers.is_empty() {
        numbers.truncate(numbers.len() * 2 / 3);
        numbers.shrink_to_fit();
        assert!(numbers.iter().copied().eq(0..numbers.len() as u32));
    }
    assert!(numbers.try_reserve(usize::MAX / 2).is_err());
}

#[test]
fn resizing_keeps_contents_zeroes_the_rest_and_meets_the_new_alignment() {
    let sizes = [0, 1, 41, 48, 1000, 5000, 100_000, 5 << 20];
    let layouts =
        sizes.map(|size| [1, 8, 256].map(|align| Layout::from_size_align(size, align).unwrap()));
    let layouts = layouts.as_flattened();
    for (&old, &new) in layouts.iter().flat_map(|old| layouts.iter().map(move |new| (old, new))) {
        // SAFETY: each call gets a live block and its layout, and only written bytes are read.
        unsafe {
            let block = Granule.allocate(old).unwrap().cast::<u8>();
            block.write_bytes(0xAB, old.size());
            let resized = match new.size() >= old.size() {
                true => Granule.grow_zeroed(block, old, new).unwrap(),
                false => Granule.shrink(block, old, new).unwrap(),
            };
            assert!(
                resized.len() >= new.size() && resized.addr().get().is_multiple_of(new.align())
            );
            let bytes = NonNull::slice_from_raw_parts(resized.cast::<u8>(), new.size()).as_ref();
            let (kept, added) = bytes.split_at(old.size().min(new.size()));
            assert!(kept.iter().all(|&byte| byte == 0xAB), "{old:?} to {new:?}");
            assert!(added.iter().all(|&byte| byte == 0), "{old:?} to {new:?}");
            Granule.deallocate(resized.cast(), new);
        }
    }
}

#[test]
#[cfg(not(granule_fallback))]
fn resizing_within_a_class_stays_in_place() {
    let mut bytes = Vec::<u8, _>::with_capacity_in(41, Granule);
    let start = bytes.as_ptr();
    bytes.reserve_exact(48);
    assert_eq!(bytes.as_ptr(), start);
    bytes.shrink_to(42);
    assert_eq!(bytes.as_ptr(), start);
}
