//! A check of the whole pool against the accounting equations in `docs/design.md`.

use super::pool::Pool;
use crate::class::Class;
use crate::config::{CHUNK_SLABS, SEGMENT_SLABS, SLAB};
use crate::pages::Kind;
use crate::slab::{Header, HeldSlab};

impl Pool {
    /// Returns the first equation that does not hold, if there is one.
    ///
    /// # Safety
    /// No other thread is using the pool.
    pub unsafe fn audit(&self) -> Result<(), &'static str> {
        let holds = |is_true: bool, equation| is_true.then_some(()).ok_or(equation);
        let (mut committed, mut dirty, mut mapped, mut at_home) = (0, 0, 0, 0);
        for segment in self.supply.segments() {
            (committed, mapped) = (committed + SLAB, mapped + segment.mapped());
            for (slab, descriptor) in segment.header.descriptors.iter().enumerate() {
                // SAFETY: no other thread is using any slab.
                let bytes = unsafe { segment.committed(slab..slab + 1) };
                let is = |kind| {
                    segment.chunks[slab / CHUNK_SLABS].get(kind) >> (slab % CHUNK_SLABS) & 1 == 1
                };
                let noted = |slab| {
                    // SAFETY: the slabs of a segment lie in it.
                    unsafe { Header::class_at(segment.addr(slab)) }
                };
                holds(
                    is(Kind::Dirty) == (is(Kind::Free) && bytes > 0),
                    "dirty = free, with pages",
                )?;
                holds(!(is(Kind::Free) && noted(slab).is_some()), "a free slab has no class")?;
                committed += bytes;
                dirty += if is(Kind::Free) { bytes } else { 0 };
                at_home += usize::from(descriptor.home().is_some());
                if let Some(class) = descriptor.class() {
                    let is_noted = |it| noted(it) == Some(class);
                    let covered = slab..SEGMENT_SLABS.min(slab + class.slabs());
                    holds(covered.into_iter().all(is_noted), "the header agrees on each class")?;
                    // SAFETY: nobody else is using the slab, and we only look at it.
                    let slab =
                        core::mem::ManuallyDrop::new(unsafe { HeldSlab::at(descriptor.slab()) });
                    let is_sound = |it| slab.are_free(it..it + 1) || slab.are_committed(it..it + 1);
                    holds((0..class.slots()).all(is_sound), "a live slot is committed")?;
                }
            }
        }
        let budget = &self.supply.budget;
        let huge = budget.mapped.get().wrapping_sub(mapped);
        holds(
            budget.committed() == committed.wrapping_add(huge),
            "committed = pages + headers + huge",
        )?;
        holds(
            huge >= self.huge.kept_bytes() + self.block_use()[1].bytes,
            "huge covers its blocks",
        )?;
        holds(self.supply.dirty_bytes.get() == dirty, "dirty bytes = the free slabs' pages")?;
        let homes = self.heaps.iter().flat_map(|heap| Class::all().map(|class| heap.home(class)));
        holds(homes.map(|home| home.slabs()).sum::<usize>() == at_home, "homes count their slabs")?;
        let needy = self.heaps.iter().filter(|it| it.gate.is_open() || it.has_changed_slabs());
        let listed = self.listed().filter(|it| it.gate.is_open() || it.has_changed_slabs());
        holds(needy.count() == listed.count(), "a heap that needs upkeep is listed")
    }
}
