//! A cache with no size of its own: it grows until memory is short, and then drops its oldest entries.

use axum::body::Bytes;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

/// Pixels along each side of a picture.
const SIDE: u32 = 176;

struct Cache {
    pictures: BTreeMap<u32, Bytes>,
    /// The keys of `pictures`, oldest first.
    order: VecDeque<u32>,
}

static CACHE: Mutex<Cache> =
    Mutex::new(Cache { pictures: BTreeMap::new(), order: VecDeque::new() });

/// The product's picture, and whether it was in the cache.
pub fn get(product: u32) -> (Bytes, bool) {
    if let Some(picture) = CACHE.lock().unwrap().pictures.get(&product) {
        return (picture.clone(), true);
    }
    let picture = draw(product);
    let mut cache = CACHE.lock().unwrap();
    if cache.pictures.insert(product, picture.clone()).is_none() {
        cache.order.push_back(product);
    }
    (picture, false)
}

/// Drops the oldest pictures, until `bytes` have gone or none is left.
pub fn evict(mut bytes: usize) {
    let mut cache = CACHE.lock().unwrap();
    while bytes > 0
        && let Some(oldest) = cache.order.pop_front()
    {
        let freed = cache.pictures.remove(&oldest).map_or(0, |picture| picture.len());
        bytes = bytes.saturating_sub(freed);
    }
}

/// Stripes of grey, in the PGM format.
fn draw(product: u32) -> Bytes {
    let header = format!("P5 {SIDE} {SIDE} 255\n");
    let row = Vec::from_iter((0..SIDE).map(|column| column.wrapping_mul(product) as u8));
    [header.as_bytes(), &row.repeat(SIDE as usize)].concat().into()
}
