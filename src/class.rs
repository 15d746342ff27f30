//! Size classes, and the route that a layout takes.

use crate::config::*;
use core::alloc::Layout;

/// The number of classes: 8 to 64 bytes in steps of 8, then four per doubling.
pub const CLASSES: usize = index_of(MEDIUM_MAX - 1) + 1;
/// The entries of all the classes' stacks together. Each stack has a floor, and an entry for each slot.
pub const STACK_ROOM: usize = stack_floor_at(CLASSES);

/// A size class, by its index.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Class(u8);

/// A table that has `$entry` for each `$index` below `$len`. It is a constant rather than a static so that
/// other crates fold a known layout without LTO.
macro_rules! table {
    ($len:expr, |$index:ident| $entry:expr) => {
        const {
            &{
                let mut $index = 0;
                let mut table = [$entry; $len];
                while $index < $len {
                    table[$index] = $entry;
                    $index += 1;
                }
                table
            }
        }
    };
}

/// Looks up one figure of a class, in a table that is worked out from each class's index.
macro_rules! figure {
    ($class:expr, |$index:ident| $figure:expr) => {
        table!(CLASSES, |$index| $figure as u32)[$class.index()] as usize
    };
}

/// The class that holds `last + 1` bytes.
const fn index_of(last: usize) -> usize {
    match last {
        _ if cfg!(loom) => (last >= SMALL_MAX) as usize,
        // Rust asks for a panic's 56-byte exception object at an alignment of 8. LLVM's unwinder for
        // x86-64 crashes unless the object has 16, and any Unix program may be linked with that one.
        48..64 if cfg!(all(target_arch = "x86_64", unix)) => 7,
        0..64 => last / 8,
        _ => 4 * (last.ilog2() as usize - 5) + (last >> (last.ilog2() - 2)),
    }
}

const fn size_at(index: usize) -> usize {
    match index {
        // loom has a small class with two groups to a slab, and a medium class with one.
        _ if cfg!(loom) => [768, 2048][index],
        0..8 => 8 * (index + 1),
        _ => (5 + index % 4) << (index / 4 + 2),
    }
}

const fn slabs_at(index: usize) -> usize {
    if size_at(index) >= PAGE && !cfg!(loom) { WIDE_SLABS } else { 1 }
}

/// How many slots would fit where the markers are, at the start of a slab.
const fn skipped_at(index: usize) -> usize {
    let (size, mut skipped) = (size_at(index), 0);
    while size <= SMALL_MAX && skipped * size < (SLAB / size - skipped).next_multiple_of(GROUP) {
        skipped += 1;
    }
    skipped
}

/// How many slots of a class `bytes` can hold, but at least one, and at most the first of `most` for a
/// class of up to a cache line, or the second for any other.
const fn slots_within(bytes: usize, index: usize, most: [usize; 2]) -> usize {
    let most = most[(size_at(index) > LINE) as usize];
    match bytes / size_at(index) {
        // The 56-byte class may be unused, as `index_of` explains. Its stack should then take no room.
        _ if index_of(size_at(index) - 1) != index => 1,
        0 => 1,
        slots if slots > most => most,
        slots => slots,
    }
}

const fn stack_floor_at(index: usize) -> usize {
    match index.checked_sub(1) {
        None => 0,
        Some(before) => stack_floor_at(before) + 1 + slots_within(STACK_BYTES, before, STACK_SLOTS),
    }
}

impl Class {
    /// The class of a layout, unless that needs a block.
    #[inline(always)]
    pub fn of(layout: Layout) -> Option<Class> {
        // This is the size, padded to the alignment, less one. A size of zero wraps round. The class of a
        // padded size is a multiple of the alignment, and slots start at multiples of their size from an
        // aligned base, so every slot of the class is aligned.
        let last = layout.size().wrapping_sub(1) | (layout.align() - 1);
        if last >= MEDIUM_MAX {
            core::hint::cold_path();
            return None;
        }
        Some(Class(table!(MEDIUM_MAX / 8, |eighth| index_of(8 * eighth) as u8)[last / 8]))
    }

    /// The class with this index.
    #[inline(always)]
    pub const fn at(index: usize) -> Class {
        assert!(index < CLASSES);
        Class(index as u8)
    }

    /// Every class, smallest first.
    pub fn all() -> impl Iterator<Item = Class> {
        (0..CLASSES).map(Class::at)
    }

    /// The class's place among all classes.
    #[inline(always)]
    pub const fn index(self) -> usize {
        // SAFETY: both ways to make a class give it the index of one.
        unsafe { core::hint::assert_unchecked((self.0 as usize) < CLASSES) };
        self.0 as usize
    }

    /// Whether the markers are at the start of the slab, rather than in the segment's header.
    #[inline(always)]
    pub fn is_small(self) -> bool {
        self.index() <= const { index_of(SMALL_MAX - 1) }
    }

    /// Whether a slot is several whole cache lines, so that it shares none with its neighbours.
    #[inline(always)]
    pub fn fills_lines(self) -> bool {
        // loom's small class stands for the classes that share lines.
        let least = if cfg!(loom) { SMALL_MAX } else { LINE };
        self.size() > least && self.size().is_multiple_of(LINE)
    }

    /// Bytes in a slot.
    #[inline(always)]
    pub fn size(self) -> usize {
        figure!(self, |it| size_at(it))
    }

    /// Slots in a slab.
    #[inline(always)]
    pub fn slots(self) -> usize {
        figure!(self, |it| slabs_at(it) * SLAB / size_at(it) - skipped_at(it))
    }

    /// Groups of markers in a slab. The last may be short.
    #[inline(always)]
    pub fn groups(self) -> usize {
        self.slots().div_ceil(GROUP)
    }

    /// One, or [`WIDE_SLABS`] for a wide class.
    #[inline(always)]
    pub fn slabs(self) -> usize {
        figure!(self, |it| slabs_at(it))
    }

    /// The most slots on the class's stack.
    #[inline(always)]
    pub fn stack_slots(self) -> usize {
        figure!(self, |it| slots_within(STACK_BYTES, it, STACK_SLOTS))
    }

    /// Where the class's stack starts, within [`STACK_ROOM`].
    #[inline(always)]
    pub fn stack_floor(self) -> usize {
        figure!(self, |it| stack_floor_at(it))
    }

    /// The most slots that one refill puts on the class's stack.
    #[inline(always)]
    pub fn refill_slots(self) -> usize {
        figure!(self, |it| slots_within(STACK_BYTES / 4, it, [2 * GROUP, GROUP]))
    }

    /// Where a slot starts in its slab.
    #[inline(always)]
    pub fn offset_of(self, slot: usize) -> usize {
        (figure!(self, |it| skipped_at(it)) + slot) * self.size()
    }

    /// Where in its segment the slab that contains `addr` has its descriptor, which takes a [`LINE`].
    #[inline(always)]
    pub fn descriptor_offset(self, addr: usize) -> usize {
        let mask = figure!(self, |it| (SEGMENT_SLABS - slabs_at(it)) * LINE);
        ((addr as u32 / (SLAB / LINE) as u32) & mask as u32) as usize
    }

    /// The address of the slab that contains `addr`, and the index of the slot that starts at `addr`.
    #[inline(always)]
    pub fn locate(self, addr: usize) -> (usize, usize) {
        // A slab is aligned to its size.
        let offset = addr & (if self.is_small() { SLAB } else { self.slabs() * SLAB } - 1);
        // A multiplication and a shift divide every multiple of the size in a slab exactly, within 32 bits.
        // The two figures share a table, which saves a free two instructions.
        const SHIFT: u32 = (WIDE_SLABS * SLAB).ilog2();
        let [factor, skipped] = table!(CLASSES, |it| [
            (1_u32 << SHIFT).div_ceil(size_at(it) as u32),
            skipped_at(it) as u32
        ])[self.index()];
        (
            addr - offset,
            (((offset as u32 * factor) >> SHIFT) as usize).wrapping_sub(skipped as usize),
        )
    }
}

/// Where a layout's memory comes from. Allocation and deallocation agree on it.
#[derive(Clone, Copy)]
pub enum Route {
    /// A slot of this class.
    Slot(Class),
    /// Adjacent slabs. A size of zero, which no caller should ask for, gets one.
    Large,
    /// A mapping of its own.
    Huge,
}

impl Route {
    /// The route that `layout` takes.
    #[inline(always)]
    pub fn of(layout: Layout) -> Route {
        match Class::of(layout) {
            Some(class) => Route::Slot(class),
            None if layout.size().max(layout.align()) > LARGE_MAX => Route::Huge,
            None => Route::Large,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_gets_an_aligned_slot_with_little_waste() {
        for size in 1..=MEDIUM_MAX {
            for align in (0..=16).map(|shift| 1 << shift) {
                let layout = Layout::from_size_align(size, align).unwrap();
                let class = Class::of(layout).unwrap();
                let padded = layout.pad_to_align().size();
                assert!(class.size() >= size && class.size().is_multiple_of(align));
                let step = if class.size() == 64 { 16 } else { 8 };
                assert!(class.size() - padded < (class.size() / 5).max(step));
                assert_eq!(class.is_small(), padded <= SMALL_MAX);
            }
        }
    }

    #[test]
    fn slots_and_markers_fit_and_the_reciprocal_is_exact() {
        for class in Class::all() {
            let room = if class.is_small() { class.offset_of(0) } else { GROUP };
            assert!(class.groups() * GROUP <= room);
            assert!(class.offset_of(class.slots()) <= class.slabs() * SLAB);
            assert!(class.refill_slots() <= class.stack_slots());
            assert!(
                (0..class.slots()).all(|slot| class.locate(class.offset_of(slot)) == (0, slot))
            );
        }
    }
}
