//! Plants each fault that the `checked` feature or AddressSanitizer must catch, in a child process.
//!
//! Without either, there is nothing to run.

#[path = "common/child.rs"]
mod child;

use std::alloc::{GlobalAlloc, Layout, System};
use std::{hint, thread};

use granule::{Granule, Ring};
use libtest_mimic::{Arguments, Trial};

/// What a child must say as it dies.
#[derive(Clone, Copy)]
enum Report {
    /// granule's own line, with this fault and, where there is only one answer, this size class.
    Checked(&'static str, Option<usize>),
    Sanitizer,
}

const DOUBLE: &str = "double free";
const LAYOUT: &str = "wrong layout";
const FOREIGN: &str = "foreign pointer";
/// With `override`, the system's allocator is granule too.
const FROM_SYSTEM: &str = if cfg!(granule_override) { LAYOUT } else { FOREIGN };
const WRITE: &str = "write after free";

const FAULTS: &[(&str, Report, unsafe fn())] = {
    use Report::{Checked, Sanitizer};
    &[
        ("double_free", Checked(DOUBLE, Some(48)), double_free::<48>),
        ("double_free_medium", Checked(DOUBLE, Some(4096)), double_free::<4096>),
        ("double_free_large", Checked(DOUBLE, None), double_free::<{ 1 << 18 }>),
        ("double_free_on_another_thread", Checked(DOUBLE, Some(48)), double_free_elsewhere),
        ("double_free_after_a_sweep", Checked(DOUBLE, Some(48)), double_free_after_a_sweep),
        ("double_free_in_bulk", Checked(DOUBLE, Some(48)), double_free_in_bulk),
        ("double_free_in_a_ring", Checked(DOUBLE, Some(48)), double_free_in_a_ring),
        ("double_free_huge", Checked(DOUBLE, None), double_free::<{ 9 << 20 }>),
        ("wrong_size_in_one_class", Checked(LAYOUT, Some(48)), wrong_size::<48, 44>),
        ("wrong_huge_size", Checked(LAYOUT, None), wrong_size::<{ 9 << 20 }, { 10 << 20 }>),
        ("wrong_size", Checked(LAYOUT, None), wrong_size::<48, 16>),
        ("small_freed_as_large", Checked(LAYOUT, None), wrong_size::<48, { 1 << 18 }>),
        ("large_freed_as_small", Checked(LAYOUT, None), wrong_size::<{ 1 << 18 }, 48>),
        ("wrong_large_size", Checked(LAYOUT, None), wrong_size::<{ 1 << 18 }, { 1 << 19 }>),
        ("wrong_size_in_realloc", Checked(LAYOUT, None), wrong_size_in_realloc),
        ("interior_pointer", Checked("misaligned pointer", Some(48)), interior_pointer),
        ("system_pointer", Checked(FROM_SYSTEM, None), system_pointer),
        ("stack_pointer", Checked(FOREIGN, None), stack_pointer),
        ("write_after_free", Checked(WRITE, Some(48)), write_after_free::<48, 0>),
        ("write_after_free_at_the_end", Checked(WRITE, Some(48)), write_after_free::<48, 47>),
        ("write_after_free_medium", Checked(WRITE, Some(4096)), write_after_free::<4096, 8>),
        ("asan_write_after_free", Sanitizer, write_after_free::<48, 0>),
        ("asan_read_after_free", Sanitizer, read_after_free::<48>),
        ("asan_read_after_free_medium", Sanitizer, read_after_free::<4096>),
        ("asan_read_after_free_large", Sanitizer, read_after_free::<{ 1 << 18 }>),
    ]
};

fn layout(size: usize) -> Layout {
    Layout::from_size_align(size, 8).unwrap()
}

fn make(size: usize) -> *mut u8 {
    // SAFETY: no size here is zero.
    hint::black_box(unsafe { Granule.alloc(layout(size)) })
}

/// Tells the parent which address the report must name.
fn victim(block: *mut u8) -> *mut u8 {
    println!("{:#x}", block.addr());
    hint::black_box(block)
}

/// Makes the victim and frees it, rightly. Its neighbour stays, and so does their slab.
fn freed_victim(size: usize) -> *mut u8 {
    make(size);
    let block = victim(make(size));
    // SAFETY: the block was just made with this layout.
    unsafe { Granule.dealloc(block, layout(size)) };
    block
}

#[allow(unsafe_op_in_unsafe_fn, reason = "each of these is unsound on purpose")]
mod planted {
    use super::*;

    pub unsafe fn double_free<const SIZE: usize>() {
        Granule.dealloc(freed_victim(SIZE), layout(SIZE));
    }

    /// The thread starts before either free, since starting it may reuse a slot that has just been freed.
    pub unsafe fn double_free_elsewhere() {
        let address = victim(make(48)).expose_provenance();
        let free = move || Granule.dealloc(address as *mut u8, layout(48));
        thread::spawn(free).join().unwrap();
        free();
    }

    /// The slot has been reserved again, but not yet handed out, when it is freed the second time.
    pub unsafe fn double_free_after_a_sweep() {
        let blocks = Vec::from_iter((0..10_000).map(|_| make(48)));
        let (earlier, block) = (blocks[100], victim(blocks[101]));
        Granule.dealloc_bulk(layout(48), &blocks[100..2000]);
        assert!((0..1_000_000).any(|_| make(48) == earlier));
        Granule.dealloc(block, layout(48));
    }

    pub unsafe fn double_free_in_bulk() {
        let block = victim(make(48));
        Granule.dealloc_bulk(layout(48), &[block, make(48), block]);
    }

    pub unsafe fn double_free_in_a_ring() {
        let ring = Ring::with_capacity(100);
        let raw = granule::Box::into_raw(ring.alloc([0_u64; 6]));
        victim(raw.cast());
        drop([raw, raw].map(|raw| granule::Box::from_raw(raw)));
    }

    pub unsafe fn wrong_size<const MADE: usize, const FREED: usize>() {
        Granule.dealloc(victim(make(MADE)), layout(FREED));
    }

    pub unsafe fn wrong_size_in_realloc() {
        hint::black_box(Granule.realloc(victim(make(48)), layout(16), 200));
    }

    pub unsafe fn interior_pointer() {
        Granule.dealloc(victim(make(48).add(8)), layout(48));
    }

    pub unsafe fn system_pointer() {
        Granule.dealloc(victim(System.alloc(layout(48))), layout(48));
    }

    pub unsafe fn stack_pointer() {
        Granule.dealloc(victim([0_u64; 6].as_mut_ptr().cast()), layout(48));
    }

    pub unsafe fn write_after_free<const SIZE: usize, const OFFSET: usize>() {
        let block = freed_victim(SIZE);
        block.add(OFFSET).write_volatile(0x42);
        assert!((0..100_000).any(|_| make(SIZE) == block), "never reused");
    }

    pub unsafe fn read_after_free<const SIZE: usize>() {
        freed_victim(SIZE).read_volatile();
    }
}
use planted::*;

fn expect(name: &str, report: Report) {
    let output = child::run(name);
    let [address, said] = [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
    let address = address.trim();
    assert!(!output.status.success(), "the fault went unnoticed");
    match report {
        Report::Checked(fault, class) => {
            let start = format!("granule: {fault} at {address}, size class ");
            let named = said.lines().find_map(|line| line.strip_prefix(&start));
            let named = named.unwrap_or_else(|| panic!("wanted `{start}`, got `{said}`"));
            let named: usize = named.parse().unwrap();
            assert!(class.is_none_or(|class| class == named), "{said}");
        }
        Report::Sanitizer => {
            assert!(said.contains("AddressSanitizer: use-after-poison"), "{said}");
            assert!(said.contains(address.trim_start_matches("0x")), "{said}");
        }
    }
}

fn main() {
    if let Some(case) = child::case() {
        let (.., plant) = FAULTS.iter().find(|(name, ..)| *name == case).unwrap();
        // SAFETY: none. This process exists to be stopped at the fault.
        return unsafe { plant() };
    }
    let caught = FAULTS.iter().filter(|(_, report, _)| match report {
        Report::Checked(..) => cfg!(feature = "checked"),
        Report::Sanitizer => cfg!(granule_asan),
    });
    let trials = caught.map(|&(name, report, _)| {
        Trial::test(name, move || {
            expect(name, report);
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
