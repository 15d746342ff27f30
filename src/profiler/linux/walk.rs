//! The walk from frame to frame, and the caches that spare it the unwind tables.

use super::loaded::Object;
use super::mappings;
use super::rules::Rule;
use super::stack::{Registers, Stack};
use crate::config::{PROFILE_CACHED_RULES, PROFILE_DEPTH, PROFILE_RULE_CACHES};
use core::mem::MaybeUninit;
use std::sync::Mutex;

/// A walk borrows the first cache that is not in use, and never waits for one.
static CACHES: [Mutex<Cache>; PROFILE_RULE_CACHES] =
    [const { Mutex::new(Cache { keys: [(0, 0); _], steps: [MaybeUninit::uninit(); _] }) }; _];

/// An empty cache is all zeroes, and so takes no room in the program's file.
struct Cache {
    /// An address of code, which is never zero, and the identity of its object. With the identity in
    /// the key, a library never gets the steps of one that was unloaded from the same address.
    keys: [(usize, u64); PROFILE_CACHED_RULES],
    /// Each is initialised once its key is.
    steps: [MaybeUninit<Step>; PROFILE_CACHED_RULES],
}

/// All that the walk needs to know of one address.
#[derive(Clone, Copy)]
struct Step {
    frame: usize,
    rule: Option<Rule>,
}

impl Step {
    fn find(object: &Object, address: usize) -> Step {
        let frame = mappings::frame(mappings::number(object), address);
        Step { frame, rule: Rule::find(object, address) }
    }
}

impl Cache {
    fn step(&mut self, object: &Object, address: usize) -> Step {
        let (place, key) = (address % PROFILE_CACHED_RULES, (address, object.identity));
        if self.keys[place] != key {
            self.steps[place].write(Step::find(object, address));
            self.keys[place] = key;
        }
        // SAFETY: the key is not zero, so the step has been written.
        unsafe { self.steps[place].assume_init() }
    }
}

/// Fills `frames` with those of this function's callers, innermost first, and returns that part.
#[inline(never)]
pub fn capture(frames: &mut [usize; PROFILE_DEPTH]) -> &[usize] {
    let mut cache = CACHES.iter().find_map(|cache| cache.try_lock().ok());
    let mut object = None::<Object>;
    let mut step_at = |address| {
        if !object.as_ref().is_some_and(|it| it.range(it.code).contains(&address)) {
            // SAFETY: the walk never guesses, so this thread is going to return to the address. No
            // correct program unloads such code.
            object = unsafe { Object::at(address) };
        }
        match (&object, &mut cache) {
            (Some(object), Some(cache)) => cache.step(object, address),
            (Some(object), None) => Step::find(object, address),
            (None, _) => Step { frame: mappings::frame(0, address), rule: None },
        }
    };

    let mut registers = Registers::here();
    let (mut stack, mut step, mut depth) = (Stack::new(registers), step_at(registers.pc), 0);
    while depth < PROFILE_DEPTH
        && let Some(rule) = &step.rule
        // SAFETY: the registers are this function's or a caller's, and the rule is for their address.
        && let Some(caller) = unsafe { rule.apply(registers, &mut stack) }
    {
        (registers, step) = (caller, step_at(caller.pc));
        frames[depth] = step.frame;
        depth += 1;
    }
    &frames[..depth]
}
