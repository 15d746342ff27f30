//! The worker on granule.

use granule::Granule;

granule_benches::worker!(Granule, trim: || _ = granule::trim(), beside: [
    #[cfg(feature = "interfaces")]
    granule_benches::contenders::GRANULE,
]);
