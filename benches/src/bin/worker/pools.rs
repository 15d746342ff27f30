//! The worker for the typed peers and the classic designs, which get their memory from mimalloc.

use granule_benches::contenders::{CLASSIC, TYPED_PEERS};

granule_benches::worker!(mimalloc::MiMalloc, trim: || (), beside: [TYPED_PEERS, CLASSIC]);
