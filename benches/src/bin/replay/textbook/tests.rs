use super::*;
use crate::check::Checker;
use crate::subject::Subject;
use crate::trace::Op;

const FITS: [Fit; 6] =
    [Fit::First, Fit::Next, Fit::Best, Fit::Worst, Fit::FirstThenTen, Fit::NextThenTen];

/// Drives a design by ids, and tells where blocks land.
struct Heap<S> {
    subject: S,
    blocks: [(*mut u8, usize); 32],
}

impl<S: Subject> Heap<S> {
    /// Allocates `sizes` as ids 0, 1, 2 and so on, and then frees the ids in `holes`.
    fn new(subject: S, sizes: &[usize], holes: &[usize]) -> Self {
        let mut heap = Self { subject, blocks: [(std::ptr::null_mut(), 0); _] };
        for (id, size) in sizes.iter().copied().enumerate().chain(holes.iter().map(|&id| (id, 0))) {
            heap.resize(id, size);
        }
        heap
    }

    /// Allocates, resizes or (at size zero) frees `id`. Returns the lowest id last placed there.
    fn resize(&mut self, id: usize, new: usize) -> usize {
        let (mut ptr, old) = self.blocks[id];
        // SAFETY: `blocks` owns each block whose size is not zero.
        unsafe {
            match (old, new) {
                (0, _) => ptr = self.subject.alloc(new),
                (_, 0) => self.subject.free(ptr, old),
                _ => ptr = self.subject.realloc(ptr, old, new),
            }
        }
        self.blocks[id] = (ptr, new);
        self.blocks.iter().position(|block| block.0 == ptr).unwrap()
    }

    fn size(&self) -> usize {
        self.subject.heap_size().unwrap()
    }
}

/// Runs seeded random operations through the validity checks, and frees everything.
fn churn(subject: &mut impl Subject) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut sizes = [0; 300];
    let mut checker = Checker::new(sizes.len() as u32);
    let random = (0..50_000).map(|_| {
        let limit = 2 << rng.u32(..13);
        (rng.usize(..300), if rng.bool() { rng.u32(1..limit) } else { 0 })
    });
    for (index, new) in random.chain((0..300).map(|index| (index, 0))) {
        let old = std::mem::replace(&mut sizes[index], new);
        if (old, new) != (0, 0) {
            // SAFETY: `sizes` keeps the operations in a lawful order.
            unsafe { checker.apply(subject, Op { index: index as u32, old, new }) }.unwrap();
        }
    }
}

#[test]
fn implicit_lists_stay_valid_and_coalesce_into_one_block() {
    for fit in FITS {
        let mut list = Implicit::new(fit);
        churn(&mut list);
        let size = list.heap_size().unwrap();
        assert_eq!(Heap::new(list, &[size - 16], &[]).size(), size, "{fit:?}");
    }
}

#[test]
fn each_fit_picks_its_own_hole() {
    let mut sizes = [8; 22];
    let holes = [(0, 64), (10, 56), (12, 40), (14, 200), (17, 72), (19, 48)];
    for (id, size) in holes {
        sizes[id] = size;
    }
    sizes[16] = 300;
    for (fit, expected) in FITS.into_iter().zip([0, 17, 12, 14, 10, 19]) {
        let mut heap = Heap::new(Implicit::new(fit), &sizes, &[16]);
        assert_eq!(heap.resize(16, 300), 16, "this leaves the rover at id 16");
        for (id, _) in holes {
            heap.resize(id, 0);
        }
        assert_eq!(heap.resize(31, 40), expected, "{fit:?}");
    }
}

#[test]
fn implicit_list_splits_a_hole() {
    let mut heap = Heap::new(Implicit::new(Fit::First), &[104, 8], &[0]);
    heap.resize(2, 48);
    heap.resize(3, 48);
    assert_eq!(heap.size(), 8 + 112 + 16);
}

#[test]
fn implicit_realloc_grows_into_either_neighbour_or_the_top() {
    // (free ids, id to resize, new size, where it lands, growth of the heap)
    let cases: [(&[usize], _, _, _, _); 4] =
        [(&[2], 1, 136, 1, 0), (&[0], 1, 136, 0, 0), (&[0, 2], 1, 208, 0, 0), (&[], 3, 96, 3, 32)];
    for (holes, id, new, place, growth) in cases {
        let mut heap = Heap::new(Implicit::new(Fit::First), &[64; 4], holes);
        let before = heap.size();
        assert_eq!((heap.resize(id, new), heap.size() - before), (place, growth));
    }
}

#[test]
fn power_of_two_stays_valid_and_reuses_its_lists() {
    let mut lists = PowerOfTwo::new();
    churn(&mut lists);
    let size = lists.heap_size();
    churn(&mut lists);
    assert_eq!(lists.heap_size(), size);
}

#[test]
fn power_of_two_follows_the_published_design() {
    let mut heap = Heap::new(PowerOfTwo::new(), &[33, 64, 4096], &[0, 1]);
    assert_eq!(heap.size(), 16 * (8 + 64) + (8 + 4096));
    assert_eq!(heap.resize(3, 50), 1, "last in, first out");
    let before = heap.blocks[3].0;
    heap.resize(3, 64);
    assert_eq!(heap.blocks[3].0, before);
    heap.resize(3, 65);
    assert_ne!(heap.blocks[3].0, before);
}

#[test]
fn buddies_stay_valid_and_merge_back() {
    // Each size is on the tree's left edge and larger than the churn's heap.
    for (mut buddy, size) in [(Buddy::binary(), 1 << 20), (Buddy::fibonacci(), 8 * 196_418)] {
        churn(&mut buddy);
        assert_eq!(Heap::new(buddy, &[size - 8], &[]).size(), size);
    }
}

#[test]
fn buddies_round_to_their_own_series() {
    assert_eq!(Heap::new(Buddy::binary(), &[32], &[]).size(), 64);
    assert_eq!(Heap::new(Buddy::fibonacci(), &[32], &[]).size(), 40);
}
