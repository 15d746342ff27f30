//! Other crates' typed allocators, each in its fastest form that can free on another thread.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;

use granule_workloads::{Boxes, Demand, LastUse, Object, Pool, Raw, Source, interface};
use ring_alloc::OneRingAlloc;
use shared_arena::{Arena, ArenaBox};

interface!(SharedArena, Boxes<OwnArena<T>>);

/// An arena for each thread, which spares them the contention of one `SharedArena`.
pub(super) struct OwnArena<T>(Arena<T>);

impl<T: Object> Source for OwnArena<T> {
    type Object = T;
    type Box = ArenaBox<T>;

    fn open(demand: Demand) -> Vec<Self> {
        demand.per_thread(|| Self(Arena::new()))
    }

    #[inline]
    fn boxed(&mut self, object: T) -> ArenaBox<T> {
        self.0.alloc(object)
    }
}

interface!(Opool, Recycler<T>);

/// opool moves its items in and out by value, so the items are boxes.
type Item<T> = Box<MaybeUninit<T>>;

pub(super) struct Recycler<T>(Arc<opool::Pool<NewItem, Item<T>>>);

pub(super) struct NewItem;

impl<T> opool::PoolAllocator<Item<T>> for NewItem {
    fn allocate(&self) -> Item<T> {
        Box::new_uninit()
    }
}

impl<T: Object> Pool for Recycler<T> {
    type Object = T;
    type Handle = opool::RefGuard<'static, NewItem, Item<T>>;

    fn open(demand: Demand) -> Vec<Self> {
        let pool = opool::Pool::new(demand.total, NewItem).to_rc();
        demand.per_thread(|| Self(pool.clone()))
    }

    #[inline]
    fn make(&mut self, object: T) -> Self::Handle {
        // SAFETY: pools outlive their handles. Borrowing spares each handle a reference count.
        let mut guard = unsafe { &*Arc::as_ptr(&self.0) }.get();
        guard.write(object);
        guard
    }

    #[inline]
    fn free(&mut self, mut guard: Self::Handle, last_use: impl LastUse<Self>) -> u64 {
        // SAFETY: `make` wrote it.
        last_use(self, unsafe { guard.assume_init_mut() })
    }
}

interface!(ShardedSlab, Keyed<T>);

pub(super) struct Keyed<T>(Arc<sharded_slab::Slab<T>>);

impl<T: Object> Pool for Keyed<T> {
    type Object = T;
    type Handle = usize;

    fn open(demand: Demand) -> Vec<Self> {
        let slab = Arc::new(sharded_slab::Slab::new());
        demand.per_thread(|| Self(slab.clone()))
    }

    #[inline]
    fn make(&mut self, object: T) -> usize {
        self.0.insert(object).expect("the shard has room")
    }

    #[inline]
    fn free(&mut self, key: usize, last_use: impl LastUse<Self>) -> u64 {
        let mut object = self.0.take(key).expect("the key is live");
        last_use(self, &mut object)
    }
}

interface!(RingAlloc, Chunks<T>);

pub(super) struct Chunks<T>(PhantomData<T>);

impl<T: Object> Pool for Chunks<T> {
    type Object = T;
    type Handle = Raw;

    fn open(demand: Demand) -> Vec<Self> {
        // Else each run would start with the chunks that the last one left.
        OneRingAlloc.clean_global();
        demand.per_thread(|| Self(PhantomData))
    }

    #[inline]
    fn make(&mut self, object: T) -> Raw {
        let block = OneRingAlloc.allocate(Layout::new::<T>());
        // SAFETY: it is new, and has `T`'s layout.
        unsafe { Raw::new(block.expect("out of memory").as_ptr().cast(), object) }
    }

    #[inline]
    fn free(&mut self, raw: Raw, last_use: impl LastUse<Self>) -> u64 {
        // SAFETY: `make` allocated it with this layout, and wrote a `T` in it.
        unsafe {
            let read = last_use(self, &mut *raw.get());
            OneRingAlloc.deallocate(NonNull::new_unchecked(raw.get()), Layout::new::<T>());
            read
        }
    }
}
