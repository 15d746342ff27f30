//! Size classes, and the route that a layout takes.

use crate::config::*;
use core::alloc::Layout;

/// The number of classes: 8 to 64 bytes in steps of 8, then four per doubling.
pub const CLASSES: usize = if TINY { 2 } else { index_of(MEDIUM_MAX - 1) + 1 };
/// The number of small classes, which come first.
pub const SMALL_CLASSES: usize = if TINY { 1 } else { index_of(SMALL_MAX - 1) + 1 };

/// The places of all classes' hot stacks together.
pub const HOT_PLACES: usize = hot_start_at(CLASSES);

/// A size class: how its slabs are cut.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Class(&'static Shape);

/// What the fast paths read is as wide as their arithmetic, so that it needs no load of its own.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Shape {
    size: usize,
    /// [`SCALE`] / `size`, rounded up: exact for every multiple of `size` in a slab.
    reciprocal: u32,
    /// Slot-sized places at the start of the slab that its state and markers cover.
    skipped: usize,
    /// -1 stands for no bound.
    hot_reach: i16,
    hot_start: u16,
    slots: u16,
    index: u8,
    groups: u8,
    prefetching: u8,
    slabs: u8,
    hot_slots: u8,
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
    while i < N && !TINY {
        shapes[i] = SHAPES[index_of(i * step)];
        i += 1;
    }
    shapes
}

/// The class that holds `last + 1` bytes.
const fn index_of(last: usize) -> usize {
    if last < 64 {
        return if NO_56 && last >= 48 { 7 } else { last / 8 };
    }
    let doubling = last.ilog2() as usize;
    4 * (doubling - 5) + (last >> (doubling - 2))
}

const fn size_at(index: usize) -> usize {
    match index {
        _ if TINY => TINY_CLASSES[index],
        0..8 => 8 * (index + 1),
        _ => (5 + index % 4) << (index / 4 + 2),
    }
}

const fn hot_slots_at(index: usize) -> usize {
    match size_at(index) {
        ..=LINE => MANY_HOT_SLOTS,
        size if size * HOT_SLOTS > HOT_BYTES => HOT_BYTES / size,
        _ => HOT_SLOTS,
    }
}

const fn hot_start_at(index: usize) -> usize {
    if index == 0 { 0 } else { hot_start_at(index - 1) + hot_slots_at(index - 1) }
}

const fn shape(index: usize) -> Shape {
    let size = size_at(index);
    let slabs = if size >= WIDE_FROM { WIDE_SLABS } else { 1 };
    let places = slabs * SLAB / size;
    let mut skipped = 0;
    while size <= SMALL_MAX && skipped * size < LINE + (places - skipped).next_multiple_of(GROUP) {
        skipped += 1;
    }
    Shape {
        size,
        reciprocal: SCALE.div_ceil(size) as u32,
        skipped,
        // loom's small class stands for those that share lines.
        hot_reach: if size > LINE && size.is_multiple_of(LINE) && !TINY {
            -1
        } else {
            RECENT_SLOTS
        },
        hot_start: hot_start_at(index) as u16,
        slots: (places - skipped) as u16,
        index: index as u8,
        groups: (places - skipped).div_ceil(GROUP) as u8,
        prefetching: ((places - skipped - PREFETCH_BYTES.div_ceil(size)) / GROUP) as u8,
        slabs: slabs as u8,
        hot_slots: hot_slots_at(index) as u8,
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
    /// The class of a small layout.
    #[inline(always)]
    pub const fn small(layout: Layout) -> Option<Class> {
        let last = last_byte(layout);
        if last >= SMALL_MAX {
            return None;
        }
        let class = Class(&SMALL_BY_SIZE[last / 8]);
        // SAFETY: this table has small classes only. Saying so spares callers their medium branches.
        unsafe { core::hint::assert_unchecked(class.is_small()) };
        Some(class)
    }

    /// The class of a layout that is known not to be small, if it is medium.
    #[inline(always)]
    pub const fn medium(layout: Layout) -> Option<Class> {
        let last = last_byte(layout);
        if last < MEDIUM_MAX { Some(Class(&MEDIUM_BY_SIZE[last / MEDIUM_STEP])) } else { None }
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
        let class = Class(&SHAPES[index]);
        // SAFETY: `shape` made it with this index. Saying so saves reading that back.
        unsafe { core::hint::assert_unchecked(class.0.index as usize == index) };
        class
    }

    /// Every class, smallest first.
    pub fn all() -> impl Iterator<Item = Class> {
        (0..CLASSES).map(Class::at)
    }

    /// The class's place among all classes.
    #[inline(always)]
    pub const fn index(self) -> usize {
        let index = self.0.index as usize;
        // SAFETY: every shape is made by `shape`, from an index below `CLASSES`.
        unsafe { core::hint::assert_unchecked(index < CLASSES) };
        index
    }

    /// Whether the state and markers are at the start of the slab rather than in its descriptor.
    #[inline(always)]
    pub const fn is_small(self) -> bool {
        self.index().checked_sub(SMALL_CLASSES).is_none()
    }

    /// How many slots back in a heap's sweep one may lie, and still be kept hot. There is no bound if
    /// a slot is several whole cache lines, as every medium one is.
    #[inline(always)]
    pub fn hot_reach(self) -> u32 {
        if self.is_small() { self.0.hot_reach as u32 } else { u32::MAX }
    }

    /// Bytes in a slot.
    #[inline(always)]
    pub fn size(self) -> usize {
        self.0.size
    }

    /// Slots in a slab.
    #[inline(always)]
    pub fn slots(self) -> usize {
        self.0.slots as usize
    }

    /// Groups of markers in a slab. The last may be short.
    #[inline(always)]
    pub fn groups(self) -> usize {
        self.0.groups as usize
    }

    /// Slots in one group.
    #[inline(always)]
    pub fn slots_in(self, group: usize) -> usize {
        (self.slots() - group * GROUP).min(GROUP)
    }

    /// Whether prefetching from this group stays within the slab. The next may be anybody's.
    #[inline(always)]
    pub fn may_prefetch(self, group: usize) -> bool {
        group < self.0.prefetching as usize
    }

    /// One, or [`WIDE_SLABS`] for a wide class.
    #[inline(always)]
    pub fn slabs(self) -> usize {
        self.0.slabs as usize
    }

    /// The most slots on the class's hot stack.
    #[inline(always)]
    pub fn hot_slots(self) -> usize {
        self.0.hot_slots as usize
    }

    /// The first of that stack's places, among [`HOT_PLACES`].
    #[inline(always)]
    pub fn hot_start(self) -> usize {
        self.0.hot_start as usize
    }

    /// Where a slot starts in its slab.
    #[inline(always)]
    pub fn offset_of(self, slot: usize) -> usize {
        (self.0.skipped + slot) * self.size()
    }

    /// The start of the slab that contains `addr`, and the slot that starts there.
    #[inline(always)]
    pub fn locate(self, addr: usize) -> (usize, usize) {
        // A slab is aligned to its size.
        let offset = addr & (if self.is_small() { SLAB } else { self.slabs() * SLAB } - 1);
        let place = (offset as u32 * self.0.reciprocal) as usize / SCALE;
        (addr - offset, place.wrapping_sub(self.0.skipped))
    }
}

/// A quick test of whether two layouts are of the same class. It misses some pairs that are.
///
/// A class is picked by the top three bits of the last byte's offset, or by all bits from the fourth
/// up if that is below 64. The test is that those bits agree. Equal alignments then set the same low
/// bits in both.
#[inline(always)]
pub fn are_alike(a: Layout, b: Layout) -> bool {
    let (last, other) = (a.size().wrapping_sub(1), b.size().wrapping_sub(1));
    let step = (last | 32).ilog2() - 2;
    a.align() == b.align() && last_byte(a) < MEDIUM_MAX && (last ^ other) >> step == 0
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
                let step = if NO_56 && class.size() == 64 { 16 } else { 8 };
                assert!(class.size() - padded < (class.size() / 5).max(step));
                assert_eq!(class.is_small(), padded <= SMALL_MAX);
            }
        }
    }

    #[test]
    fn alike_layouts_have_the_same_room() {
        let room = |layout: Layout| match Route::of(layout) {
            Route::Slot(class) => class.size(),
            _ => layout.size().next_multiple_of(SLAB) + 1,
        };
        let mut random = fastrand::Rng::with_seed(3);
        let mut alike = 0;
        for _ in 0..200_000 {
            let (most, align) = (1 << random.u32(..18), 1 << random.u32(..18));
            let size = random.usize(1..=most);
            let near = random.usize(size - size / 8..=size + size / 8 + 8);
            let [a, b] = [size, near].map(|size| Layout::from_size_align(size, align).unwrap());
            assert!(!are_alike(a, b) || room(a) == room(b), "{a:?} {b:?}");
            alike += usize::from(are_alike(a, b));
        }
        assert!(alike > 50_000);
    }

    #[test]
    fn slots_and_markers_fit_and_the_reciprocal_is_exact() {
        for class in Class::all() {
            let room = if class.is_small() { class.offset_of(0) - LINE } else { GROUP };
            assert!(class.groups() * GROUP <= room);
            assert!(class.offset_of(class.slots()) <= class.slabs() * SLAB);
            for group in (0..class.groups()).filter(|&group| class.may_prefetch(group)) {
                assert!(
                    class.offset_of((group + 1) * GROUP) + PREFETCH_BYTES <= class.slabs() * SLAB
                );
            }
            assert!(
                (0..class.slots()).all(|slot| class.locate(class.offset_of(slot)) == (0, slot))
            );
        }
    }
}
