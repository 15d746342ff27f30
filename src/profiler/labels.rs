//! Labels: names under which a program books its allocations.
//!
//! A sample copies the number of its thread's current label. The registry maps numbers to names, and
//! reuses a number once its label has neither a handle nor a live sample. A sample never takes the
//! registry's lock, so its holder may allocate, and may take the tables' lock.

use super::forks;
use super::tables::with_tables;
use core::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

thread_local!(static CURRENT: Cell<u32> = const { Cell::new(0) });

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { numbers: BTreeMap::new(), spare: Vec::new(), survivors: 0 });

/// The number of this thread's label, or zero.
pub fn current() -> u32 {
    CURRENT.try_with(Cell::get).unwrap_or(0)
}

/// Makes the label with this number the thread's, and returns the number of the one before.
///
/// It is not inlined, since a coroutine may change threads between two calls from one function.
#[inline(never)]
pub fn set_current_label(number: u32) -> u32 {
    CURRENT.try_with(|current| current.replace(number)).unwrap_or(0)
}

/// A handle, which keeps its number from being reused.
#[derive(Clone)]
pub struct Label {
    /// Shared with the registry, which tells from the count of references whether there are handles.
    pub name: Arc<str>,
    pub number: u32,
}

impl Label {
    /// The label with this name. In a process that cannot profile, its number is zero.
    pub fn new(name: &str) -> Label {
        let label = with_registry(|registry| registry.label(name));
        label.unwrap_or_else(|_| Label { name: name.into(), number: 0 })
    }

    /// The bytes that its live samples stand for.
    pub fn allocated_bytes(&self) -> usize {
        let Ok(_pass) = forks::SAMPLES.enter() else { return 0 };
        with_tables(|tables| tables.in_use_by(self.number)).bytes.round() as usize
    }
}

/// Calls `work` inside [`forks::SAMPLES`], while no label gets or loses a number.
pub fn with_registry<T>(work: impl FnOnce(&mut Registry) -> T) -> io::Result<T> {
    forks::watch();
    let _pass = forks::SAMPLES.enter()?;
    Ok(work(&mut REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// Each number from one up to the highest so far is either in `numbers` or in `spare`.
pub struct Registry {
    numbers: BTreeMap<Arc<str>, u32>,
    spare: Vec<u32>,
    /// How many labels were left when the unused ones were last forgotten.
    survivors: usize,
}

impl Registry {
    fn label(&mut self, name: &str) -> Label {
        if let Some((name, &number)) = self.numbers.get_key_value(name) {
            return Label { name: name.clone(), number };
        }
        // Waiting until the labels have doubled spreads the cost over the new ones.
        if self.numbers.len() > 2 * self.survivors {
            self.forget_unused();
        }
        let number = self.spare.pop().unwrap_or(self.numbers.len() as u32 + 1);
        let label = Label { name: name.into(), number };
        self.numbers.insert(label.name.clone(), number);
        label
    }

    fn forget_unused(&mut self) {
        let is_unused = |name: &Arc<str>, number: &mut u32| {
            Arc::strong_count(name) == 1
                && with_tables(|tables| tables.in_use_by(*number)).objects == 0.0
        };
        self.spare.extend(self.numbers.extract_if(.., is_unused).map(|(_, number)| number));
        self.survivors = self.numbers.len();
    }

    /// The name of each number.
    pub fn names(&self) -> BTreeMap<u32, Arc<str>> {
        self.numbers.iter().map(|(name, &number)| (number, name.clone())).collect()
    }
}
