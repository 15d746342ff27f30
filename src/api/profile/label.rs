//! Labels, which say whose memory a sample is.

use crate::profiler;
use core::fmt;
use core::mem::DropGuard;
use core::pin::Pin;
use core::task::{Context, Poll};

/// A name under which allocations are booked, such as a tenant's or a query's.
///
/// ```
/// use granule::profile::{self, Label};
///
/// profile::start(512 << 10);
/// let tenant = Label::new("acme");
/// let cache = tenant.scope(|| granule::Box::<[u8]>::from(vec![0; 20 << 20]));
/// assert_eq!(tenant.allocated_bytes(), 20 << 20);
/// drop(cache);
/// assert_eq!(tenant.allocated_bytes(), 0);
/// ```
///
/// Only samples carry labels, so they cost other allocations nothing, and count only while the profiler
/// is [started](super::start). In a profile they are the tag `label` of the bytes and objects in use.
///
/// Cloning is cheap. A label is forgotten some time after it has neither a handle nor a live sample.
#[derive(Clone)]
pub struct Label(profiler::Label);

impl Label {
    /// The label with this name. Handles with the same name share one count.
    pub fn new(name: impl AsRef<str>) -> Label {
        Label(profiler::Label::new(name.as_ref()))
    }

    /// The name that it was made with.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Calls `work`, and books what this thread allocates meanwhile to this label.
    ///
    /// Scopes nest: an allocation counts for the innermost label alone, and the outer one applies again
    /// once `work` returns or panics. A thread or task that `work` spawns starts without a label.
    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _outer = DropGuard::new(Label::set_current(self.number()), |outer| {
            _ = Label::set_current(outer)
        });
        work()
    }

    /// Returns a future that polls `future` in this label's [scope](Label::scope), on any runtime and
    /// whichever thread polls it. It is `Send` and `'static` if `future` is.
    ///
    /// ```
    /// # async fn serve() {}
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// let tenant = granule::profile::Label::new("acme");
    /// tokio::spawn(tenant.wrap(serve())).await.unwrap();
    /// # });
    /// ```
    pub fn wrap<F: IntoFuture>(&self, future: F) -> Labeled<F::IntoFuture> {
        Labeled { future: future.into_future(), label: self.clone() }
    }

    /// Estimates the bytes that were allocated under this label and that no thread has freed.
    ///
    /// It reads only this label's samples, so a server can ask each of its labels for each `/metrics`.
    /// The standard deviation is at most √(`mean_bytes` × bytes).
    pub fn allocated_bytes(&self) -> usize {
        self.0.allocated_bytes()
    }

    /// The label's number, for the C library. It is no stable interface.
    #[doc(hidden)]
    pub fn number(&self) -> u32 {
        self.0.number
    }

    /// Gives this thread the label with this number, or none for zero, and returns the number of the one
    /// that it had. It is for the C library, and is no stable interface.
    #[doc(hidden)]
    #[inline]
    pub fn set_current(number: u32) -> u32 {
        profiler::set_current_label(number)
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Label").field(&self.name()).finish()
    }
}

pin_project_lite::pin_project! {
    /// A future whose allocations are booked to a label, from [`Label::wrap`].
    #[derive(Debug)]
    #[must_use = "a future does nothing unless it is polled"]
    pub struct Labeled<F> {
        #[pin]
        future: F,
        label: Label,
    }
}

impl<F: Future> Future for Labeled<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.label.scope(|| this.future.poll(context))
    }
}
