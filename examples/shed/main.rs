//! A tokio server whose memory budget is a bounded ring: when that is full, it sheds load.
//!
//! Run it with `cargo run --release --example shed`.

mod shed;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

const REQUESTS: usize = 1_000_000;

fn main() -> std::io::Result<()> {
    let report = shed::run(REQUESTS)?;
    println!(
        "{} requests served and {} shed in {:.2} s",
        report.served,
        report.shed,
        report.elapsed.as_secs_f64(),
    );
    println!("at most {} were held at once", report.most_held);
    Ok(())
}
