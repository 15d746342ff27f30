//! A threaded TCP server on granule, under load from its own clients.
//!
//! Run it with `cargo run --release --example server`.

mod server;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

const REQUESTS: usize = 50_000_000;

fn main() -> std::io::Result<()> {
    let report = server::run(REQUESTS)?;
    let seconds = report.elapsed.as_secs_f64();
    println!(
        "{} replies checked in {seconds:.2} s: {:.1} million requests a second",
        report.replies,
        report.replies as f64 / seconds / 1e6,
    );
    let peak = granule::stats().peak_committed_bytes;
    println!("peak committed memory: {} KiB", peak / 1024);
    Ok(())
}
