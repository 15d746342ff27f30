//! The profiler's buckets of live blocks.

use crate::world::{explore, lasting, race};
use granule_loom_tests::bucket::Bucket;

#[test]
fn a_free_against_a_sample_loses_neither() {
    explore(|| {
        let bucket = lasting(Bucket::default());
        bucket.insert(1).unwrap();
        let (_, cell) = race(|| bucket.remove(1), || bucket.insert(2));
        assert_eq!(Vec::from_iter(bucket.occupied()), [cell.unwrap()]);
        bucket.remove(2);
        assert_eq!(bucket.occupied().count(), 0);
    });
}

#[test]
fn a_full_bucket_takes_a_sample_only_in_place_of_a_freed_one() {
    explore(|| {
        let bucket = lasting(Bucket::default());
        let [freed, _] = [1, 2].map(|addr| bucket.insert(addr));
        let (_, cell) = race(|| [1, 4].map(|addr| bucket.remove(addr)), || bucket.insert(3));
        assert!(cell.is_none() || cell == freed);
        assert_eq!(bucket.occupied().count(), 1 + usize::from(cell.is_some()));
    });
}
