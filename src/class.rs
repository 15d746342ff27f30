//! Size classes, and the route that a layout takes.

use crate::config::*;
use core::alloc::Layout;

/// The number of classes: 8 to 64 bytes in steps of 8, then four per doubling.
pub const CLASSES: usize = index_of(MEDIUM_MAX - 1) + 1;
/// The number of small classes, which come first.
pub const SMALL_CLASSES: usize = if cfg!(loom) { 1 } else { index_of(SMALL_MAX - 1) + 1 };

/// The room that all the classes' stacks take together, in slots.
pub const STACK_ROOM: usize = stack_start_at(CLASSES);

/// A size class: how its slabs are cut.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Class {
    shape: &'static Shape,
    /// The shape has this too, but C's `free` knows it before it can read the shape.
    index: u8,
}

/// A class's figures. The methods of [`Class`] describe those that have no comment here.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Shape {
    size: usize,
    /// How many slots would fit where the markers are, at the start of the slab.
    skipped: usize,
    /// [`SCALE`] / `size`, rounded up. It divides every multiple of `size` in a slab exactly.
    reciprocal: u32,
    stack_start: u16,
    slots: u16,
    index: u8,
    groups: u8,
    slabs: u8,
    stack_slots: u8,
    refill_slots: u8,
    fills_lines: bool,
}

/// The size of the widest slab. An offset in any slab times its reciprocal then fits in 32 bits.
const SCALE: usize = WIDE_SLABS * SLAB;

// These are constants rather than statics so that other crates fold a known layout without LTO.
const SHAPES: &[Shape; CLASSES] = &{
    let mut shapes = [shape(0); CLASSES];
    let mut index = 0;
    while index < CLASSES {
        shapes[index] = shape(index);
        index += 1;
    }
    shapes
};

/// The shapes again, by size, which saves the fast paths a dependent load.
const SMALL_BY_SIZE: &[Shape; SMALL_MAX / 8] = &by_size(8);
const MEDIUM_BY_SIZE: &[Shape; MEDIUM_MAX / MEDIUM_STEP] = &by_size(MEDIUM_STEP);
/// The gap between the smallest medium classes.
const MEDIUM_STEP: usize = SMALL_MAX / 4;

const fn by_size<const N: usize>(step: usize) -> [Shape; N] {
    let mut shapes = [SHAPES[0]; N];
    let mut i = 0;
    while i < N {
        shapes[i] = SHAPES[index_of(i * step)];
        i += 1;
    }
    shapes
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

/// How many slots of a class `bytes` can hold, but at least one and at most `most`.
const fn slots_within(bytes: usize, index: usize, most: usize) -> usize {
    match bytes / size_at(index) {
        // No layout has this class, so its stack should take no room.
        _ if index_of(size_at(index) - 1) != index => 1,
        0 => 1,
        slots if slots > most => most,
        slots => slots,
    }
}

const fn stack_slots_at(index: usize) -> usize {
    slots_within(STACK_BYTES, index, STACK_SLOTS[(size_at(index) > LINE) as usize])
}

const fn stack_start_at(index: usize) -> usize {
    match index.checked_sub(1) {
        None => 0,
        Some(before) => stack_start_at(before) + stack_slots_at(before),
    }
}

const fn shape(index: usize) -> Shape {
    let size = size_at(index);
    let slabs = if size >= PAGE && !cfg!(loom) { WIDE_SLABS } else { 1 };
    let fitting = slabs * SLAB / size;
    let most_refilled = if size > LINE || cfg!(loom) { GROUP } else { 2 * GROUP };
    let mut skipped = 0;
    while size <= SMALL_MAX && skipped * size < (fitting - skipped).next_multiple_of(GROUP) {
        skipped += 1;
    }
    Shape {
        size,
        skipped,
        reciprocal: SCALE.div_ceil(size) as u32,
        stack_start: stack_start_at(index) as u16,
        slots: (fitting - skipped) as u16,
        index: index as u8,
        groups: (fitting - skipped).div_ceil(GROUP) as u8,
        slabs: slabs as u8,
        stack_slots: stack_slots_at(index) as u8,
        refill_slots: slots_within(STACK_BYTES / 16, index, most_refilled) as u8,
        // loom's small class stands for the classes that share lines.
        fills_lines: size > SMALL_MAX || size > LINE && size.is_multiple_of(LINE) && !cfg!(loom),
    }
}

/// The layout's size, padded to its alignment, less one. A size of zero wraps round.
///
/// The class of a padded size is a multiple of the alignment, and slots start at multiples of
/// their size from an aligned base, so every slot of the class is aligned.
#[inline(always)]
const fn last_byte(layout: Layout) -> usize {
    layout.size().wrapping_sub(1) | (layout.align() - 1)
}

impl Class {
    #[inline(always)]
    const fn with(shape: &'static Shape) -> Class {
        Class { shape, index: shape.index }
    }

    /// The class of a small layout.
    #[inline(always)]
    pub const fn small(layout: Layout) -> Option<Class> {
        let last = last_byte(layout);
        if last >= SMALL_MAX {
            return None;
        }
        let class = Class::with(&SMALL_BY_SIZE[last / 8]);
        // SAFETY: this table has small classes only. Saying so spares callers their medium branches.
        unsafe { core::hint::assert_unchecked(class.is_small()) };
        Some(class)
    }

    /// The class of a layout that is known not to be small, if it is medium.
    #[inline(always)]
    pub const fn medium(layout: Layout) -> Option<Class> {
        let last = last_byte(layout);
        if last < MEDIUM_MAX {
            Some(Class::with(&MEDIUM_BY_SIZE[last / MEDIUM_STEP]))
        } else {
            None
        }
    }

    /// The class of a small or medium layout.
    #[inline(always)]
    pub const fn of(layout: Layout) -> Option<Class> {
        match Class::small(layout) {
            None => Class::medium(layout),
            small => small,
        }
    }

    /// The class with this index.
    #[inline(always)]
    pub const fn at(index: usize) -> Class {
        Class { shape: &SHAPES[index], index: index as u8 }
    }

    /// Every class, smallest first.
    pub fn all() -> impl Iterator<Item = Class> {
        (0..CLASSES).map(Class::at)
    }

    /// The class's place among all classes.
    #[inline(always)]
    pub const fn index(self) -> usize {
        let index = self.index as usize;
        // SAFETY: the index is that of one of the `CLASSES` shapes.
        unsafe { core::hint::assert_unchecked(index < CLASSES) };
        index
    }

    /// Whether the markers are at the start of the slab, rather than in the segment's header.
    #[inline(always)]
    pub const fn is_small(self) -> bool {
        self.index().checked_sub(SMALL_CLASSES).is_none()
    }

    /// Whether a slot is several whole cache lines, so that it shares none with its neighbours.
    #[inline(always)]
    pub fn fills_lines(self) -> bool {
        self.shape.fills_lines
    }

    /// Bytes in a slot.
    #[inline(always)]
    pub fn size(self) -> usize {
        self.shape.size
    }

    /// Slots in a slab.
    #[inline(always)]
    pub fn slots(self) -> usize {
        self.shape.slots as usize
    }

    /// Groups of markers in a slab. The last may be short.
    #[inline(always)]
    pub fn groups(self) -> usize {
        self.shape.groups as usize
    }

    /// Slots in one group.
    #[inline(always)]
    #[cfg(feature = "profile")]
    pub fn slots_in(self, group: usize) -> usize {
        (self.slots() - group * GROUP).min(GROUP)
    }

    /// One, or [`WIDE_SLABS`] for a wide class.
    #[inline(always)]
    pub fn slabs(self) -> usize {
        self.shape.slabs as usize
    }

    /// The most slots on the class's stack.
    #[inline(always)]
    pub fn stack_slots(self) -> usize {
        self.shape.stack_slots as usize
    }

    /// Where the class's stack starts, within [`STACK_ROOM`].
    #[inline(always)]
    pub fn stack_start(self) -> usize {
        self.shape.stack_start as usize
    }

    /// The most slots that one refill puts on the class's stack.
    #[inline(always)]
    pub fn refill_slots(self) -> usize {
        self.shape.refill_slots as usize
    }

    /// Where a slot starts in its slab.
    #[inline(always)]
    pub fn offset_of(self, slot: usize) -> usize {
        (self.shape.skipped + slot) * self.size()
    }

    /// The start of the slab that contains `addr`, and the slot that starts there.
    #[inline(always)]
    pub fn locate(self, addr: usize) -> (usize, usize) {
        // A slab is aligned to its size.
        let offset = addr & (if self.is_small() { SLAB } else { self.slabs() * SLAB } - 1);
        let place = (offset as u32 * self.shape.reciprocal) as usize / SCALE;
        (addr - offset, place.wrapping_sub(self.shape.skipped))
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
