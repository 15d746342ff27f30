//! The standard traits of [`Box`], which all pass through to its value.

use super::Box;
use core::borrow::{Borrow, BorrowMut};
use core::cmp::Ordering;
use core::error::Error;
use core::fmt;
use core::hash::{Hash, Hasher};
use core::iter::FusedIterator;
use core::panic::UnwindSafe;
use core::pin::Pin;
use core::task::{Context, Poll};

impl<T: ?Sized> Unpin for Box<T> {}

impl<T: ?Sized + UnwindSafe> UnwindSafe for Box<T> {}

impl<T> From<T> for Box<T> {
    fn from(value: T) -> Self {
        Box::new(value)
    }
}

impl<T: Clone> From<&[T]> for Box<[T]> {
    fn from(values: &[T]) -> Self {
        Box::from_values(values.len(), values.iter().cloned())
    }
}

impl<T> From<Vec<T>> for Box<[T]> {
    fn from(values: Vec<T>) -> Self {
        Box::from_values(values.len(), values.into_iter())
    }
}

impl<T> FromIterator<T> for Box<[T]> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl From<&str> for Box<str> {
    fn from(text: &str) -> Self {
        // SAFETY: the bytes are UTF-8, and a `str` has their layout.
        unsafe { Box::from_raw(Box::<[u8]>::into_raw(text.as_bytes().into()) as *mut str) }
    }
}

impl<T: ?Sized> From<Box<T>> for Pin<Box<T>> {
    fn from(boxed: Box<T>) -> Self {
        Box::into_pin(boxed)
    }
}

impl<T: Clone> Clone for Box<T> {
    fn clone(&self) -> Self {
        Box::new(T::clone(self))
    }
}

impl<T: Clone> Clone for Box<[T]> {
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

impl Clone for Box<str> {
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

impl<T: Default> Default for Box<T> {
    fn default() -> Self {
        Box::new(T::default())
    }
}

impl<T> Default for Box<[T]> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Default for Box<str> {
    fn default() -> Self {
        "".into()
    }
}

impl<T: ?Sized> AsRef<T> for Box<T> {
    fn as_ref(&self) -> &T {
        self
    }
}

impl<T: ?Sized> AsMut<T> for Box<T> {
    fn as_mut(&mut self) -> &mut T {
        self
    }
}

impl<T: ?Sized> Borrow<T> for Box<T> {
    fn borrow(&self) -> &T {
        self
    }
}

impl<T: ?Sized> BorrowMut<T> for Box<T> {
    fn borrow_mut(&mut self) -> &mut T {
        self
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Box<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: ?Sized + fmt::Display> fmt::Display for Box<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: ?Sized> fmt::Pointer for Box<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Pointer::fmt(&self.ptr, f)
    }
}

impl<T: ?Sized + Error> Error for Box<T> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        T::source(self)
    }
}

impl<T: ?Sized + PartialEq> PartialEq for Box<T> {
    fn eq(&self, other: &Self) -> bool {
        T::eq(self, other)
    }
}

impl<T: ?Sized + Eq> Eq for Box<T> {}

impl<T: ?Sized + PartialOrd> PartialOrd for Box<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        T::partial_cmp(self, other)
    }
}

impl<T: ?Sized + Ord> Ord for Box<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        T::cmp(self, other)
    }
}

impl<T: ?Sized + Hash> Hash for Box<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        T::hash(self, state);
    }
}

impl<T: ?Sized + Iterator> Iterator for Box<T> {
    type Item = T::Item;

    fn next(&mut self) -> Option<T::Item> {
        T::next(self)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        T::size_hint(self)
    }
}

impl<T: ?Sized + DoubleEndedIterator> DoubleEndedIterator for Box<T> {
    fn next_back(&mut self) -> Option<T::Item> {
        T::next_back(self)
    }
}

impl<T: ?Sized + ExactSizeIterator> ExactSizeIterator for Box<T> {}

impl<T: ?Sized + FusedIterator> FusedIterator for Box<T> {}

impl<T: ?Sized + Future + Unpin> Future for Box<T> {
    type Output = T::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T::Output> {
        T::poll(Pin::new(&mut **self.get_mut()), context)
    }
}
