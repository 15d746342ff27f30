//! The leak: every search is remembered, and none is forgotten.

use std::sync::Mutex;

static SEARCHES: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

#[inline(never)]
pub fn remember(term: &str, page: &str) {
    SEARCHES.lock().unwrap().push((term.to_owned(), page.to_owned()));
}

pub fn clear() {
    *SEARCHES.lock().unwrap() = Vec::new();
    granule::trim();
}
