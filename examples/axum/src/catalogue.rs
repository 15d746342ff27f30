//! Memory that is used well: a table that is loaded once, and pages that are made and dropped.

use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;

const PRODUCTS: usize = 100_000;
const RESULTS: usize = 64;

static DESCRIPTIONS: OnceLock<Vec<String>> = OnceLock::new();

#[inline(never)]
pub fn load() -> &'static [String] {
    let describe =
        |number| format!("Product {number}: {}", "hard-wearing and handsome. ".repeat(4));
    DESCRIPTIONS.get_or_init(|| (0..PRODUCTS).map(describe).collect())
}

#[inline(never)]
pub fn results_page(term: &str) -> String {
    let first = RandomState::new().hash_one(term) as usize % (PRODUCTS - RESULTS);
    let rows = load()[first..][..RESULTS].iter().map(|product| format!("- {product}\n"));
    rows.collect::<Vec<_>>().concat()
}
