//! Objects that are linked through their own first word, so that holding them costs no memory.

// Other tests include this file alone, so it brings along the module that times its calls.
#[path = "pause.rs"]
pub mod pause;

use std::alloc::{self, Layout};
use std::ops::RangeInclusive;
use std::{iter, ptr, slice};

use pause::Steps;

/// Bytes in a mebibyte.
pub const MIB: usize = 1 << 20;

/// Endless object sizes, 16 to 64 bytes in steps of 8, evenly spread.
pub fn small_sizes(seed: usize) -> impl Iterator<Item = usize> {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    iter::repeat_with(move || 8 * rng.usize(2..=8))
}

/// Endless object sizes within `range`, whose logarithms are evenly spread.
pub fn spread_sizes(range: RangeInclusive<usize>, seed: usize) -> impl Iterator<Item = usize> {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    let (least, most) = (*range.start() as f64, *range.end() as f64);
    iter::repeat_with(move || (least * (most / least).powf(rng.f64())) as usize)
}

/// The start of an object. Each further word repeats the size.
#[repr(C)]
struct Link {
    next: *mut Link,
    size: usize,
}

fn layout(size: usize) -> Layout {
    assert!(size >= size_of::<Link>());
    Layout::from_size_align(size, 8).unwrap()
}

/// A queue of objects from the global allocator, written when made and checked when freed.
pub struct Chain {
    oldest: *mut Link,
    newest: *mut Link,
    bytes: usize,
}

// SAFETY: a chain owns its objects, which are plain data.
unsafe impl Send for Chain {}

impl Default for Chain {
    fn default() -> Self {
        let (oldest, newest) = (ptr::null_mut(), ptr::null_mut());
        Self { oldest, newest, bytes: 0 }
    }
}

impl Chain {
    /// Makes one object of each size, stopping early at a null.
    pub fn until_null(sizes: impl Iterator<Item = usize>) -> Self {
        let (mut chain, mut steps) = (Self::default(), Steps::start());
        for size in sizes {
            if !chain.try_push(size, &mut steps) {
                break;
            }
        }
        chain
    }

    /// Makes objects of the given sizes until they add up to `bytes`.
    pub fn filled(bytes: usize, sizes: impl Iterator<Item = usize>) -> Self {
        Self::split(bytes, sizes, |_| true).0
    }

    /// Makes `bytes` of objects, and then frees all but those that `survives` picked by their size.
    /// Only the pauses from the first free on are counted.
    pub fn survivors(
        bytes: usize,
        sizes: impl Iterator<Item = usize>,
        survives: impl FnMut(usize) -> bool,
    ) -> Self {
        let (kept, _freed) = Self::split(bytes, sizes, survives);
        pause::forget();
        kept
    }

    /// Makes `bytes` of objects, and gives those that `picks` picked and then the others.
    fn split(
        bytes: usize,
        mut sizes: impl Iterator<Item = usize>,
        mut picks: impl FnMut(usize) -> bool,
    ) -> (Self, Self) {
        let (mut picked, mut others, mut steps) =
            (Self::default(), Self::default(), Steps::start());
        while picked.bytes + others.bytes < bytes {
            let size = sizes.next().unwrap();
            if picks(size) { &mut picked } else { &mut others }.push(size, &mut steps);
        }
        (picked, others)
    }

    /// The sum of the sizes requested.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn push(&mut self, size: usize, steps: &mut Steps) {
        assert!(self.try_push(size, steps), "out of memory");
    }

    fn try_push(&mut self, size: usize, steps: &mut Steps) -> bool {
        // SAFETY: the size is not zero.
        let link = unsafe { alloc::alloc(layout(size)) }.cast::<Link>();
        if link.is_null() {
            return false;
        }
        // SAFETY: the new object has `size` bytes, and `newest` is live unless the chain is empty.
        unsafe {
            (0..size / size_of::<usize>()).for_each(|n| link.cast::<usize>().add(n).write(size));
            (*link).next = ptr::null_mut();
            match self.bytes {
                0 => self.oldest = link,
                _ => (*self.newest).next = link,
            }
        }
        self.newest = link;
        self.bytes += size;
        steps.count(size);
        true
    }
}

impl Extend<usize> for Chain {
    fn extend<I: IntoIterator<Item = usize>>(&mut self, sizes: I) {
        let mut steps = Steps::start();
        for size in sizes {
            self.push(size, &mut steps);
        }
    }
}

impl FromIterator<usize> for Chain {
    fn from_iter<I: IntoIterator<Item = usize>>(sizes: I) -> Self {
        let mut chain = Self::default();
        chain.extend(sizes);
        chain
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        let mut steps = Steps::start();
        while !self.oldest.is_null() {
            // SAFETY: `try_push` made and wrote this object, and it is unlinked before it is freed.
            unsafe {
                let link = self.oldest;
                let Link { next, size } = link.read();
                let words = slice::from_raw_parts(link.cast::<usize>(), size / size_of::<usize>());
                assert!(words[1..].iter().all(|&word| word == size), "overwritten");
                self.oldest = next;
                alloc::dealloc(link.cast(), layout(size));
                steps.count(size);
            }
        }
    }
}
