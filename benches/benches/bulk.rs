//! The bulk calls against a loop of single calls. The objects are not touched, so that only the
//! calls are timed.

use criterion::{Criterion, Throughput};
use granule::Granule;
use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::time::Duration;

fn compare<const SIZE: usize>(criterion: &mut Criterion, count: usize) {
    let layout = const { Layout::new::<[u8; SIZE]>() };
    let mut objects = vec![std::ptr::null_mut(); count];
    let mut group = criterion.benchmark_group(format!("bulk/{count} of {SIZE} bytes"));
    group.throughput(Throughput::Elements(count as u64));
    group.bench_function("singly", |bencher| {
        // SAFETY: the layout has a size, and each object is freed once, with it.
        bencher.iter(|| unsafe {
            objects.fill_with(|| Granule.alloc(layout));
            black_box(&objects).iter().for_each(|&object| Granule.dealloc(object, layout));
        });
    });
    group.bench_function("in bulk", |bencher| {
        bencher.iter(|| {
            assert_eq!(Granule.alloc_bulk(layout, &mut objects), count);
            // SAFETY: they have just been allocated with this layout.
            unsafe { Granule.dealloc_bulk(layout, black_box(&objects)) };
        });
    });
}

fn main() {
    let brief = Duration::from_millis(300);
    let mut criterion =
        Criterion::default().warm_up_time(brief).measurement_time(brief).configure_from_args();
    for count in [64, 100, 4096] {
        compare::<16>(&mut criterion, count);
        compare::<64>(&mut criterion, count);
        compare::<4096>(&mut criterion, count);
    }
}
