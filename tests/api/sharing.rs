//! The recipes in `docs/ring.md` for giving one message of a ring to many readers.

use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use granule::BoundedRing;

use crate::address;

#[test]
fn an_arc_keeps_the_place_until_its_last_reader_is_done() {
    let ring = BoundedRing::new(1);
    let message = Arc::new(ring.blocking_alloc([7_u64; 6]));
    for shared in [(); 3].map(|()| Arc::clone(&message)) {
        thread::spawn(move || assert_eq!(**shared, [7; 6])).join().unwrap();
        assert!(ring.try_alloc([8; 6]).is_err());
    }
    drop(message);
    assert!(ring.try_alloc([8; 6]).is_ok());
}

#[test]
fn bytes_share_the_slot_until_the_last_slice_is_dropped() {
    struct Frame(granule::Box<[u8; 1500]>);

    impl AsRef<[u8]> for Frame {
        fn as_ref(&self) -> &[u8] {
            &self.0[..]
        }
    }

    let ring = BoundedRing::new(1);
    let packet = ring.blocking_alloc([7; 1500]);
    let slot = address(&packet);
    let frame = Bytes::from_owner(Frame(packet));
    let (header, payload) = (frame.slice(..20), frame.slice(20..));
    assert_eq!([header.as_ptr().addr(), payload.as_ptr().addr()], [slot, slot + 20]);
    drop((frame, header));
    assert_eq!(ring.in_use(), 1);
    thread::spawn(move || assert_eq!(payload[..], [7; 1480])).join().unwrap();
    assert_eq!(ring.in_use(), 0);
}
