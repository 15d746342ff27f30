//! Taking many slots in one call.

use super::owner::Entered;
use crate::class::Class;
use crate::config::GROUP;
use crate::sys::sync::Relaxed;
use crate::types::Limit;
use core::ptr::with_exposed_provenance_mut as pointer;

impl Entered<'_> {
    /// Fills `out` from the stack, and then straight from the present slab, as far as those go. Returns
    /// how many slots it gave.
    #[inline]
    pub fn pop_many(&mut self, class: Class, out: &mut [*mut u8]) -> usize {
        let stack = self.heap.stack(class);
        let (len, mut made) = (stack.len(), stack.len().min(out.len()));
        // SAFETY: no visitor takes slots while we are inside, and these entries are below the length.
        unsafe {
            for (nth, out) in out[..made].iter_mut().enumerate() {
                *out = pointer(stack.entry(len - 1 - nth).load(Relaxed));
            }
            stack.set_len(len - made);
        }
        // A last few slots are left to a refill, which serves the next call too.
        while out.len() - made >= class.refill_slots().min(GROUP)
            && let Some(found) = self.scan(class, out.len() - made, Limit::Ignore)
        {
            let out = &mut out[made..][..found.count];
            made += found.count;
            // SAFETY: `out` has room for as many slots as were found.
            found.hand_out(class, |nth, at| *unsafe { out.get_unchecked_mut(nth) } = pointer(at));
            self.sweep(class).is_unused.set(false);
        }
        made
    }
}
