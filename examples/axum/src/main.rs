//! A shop that leaks, and what an operator needs to find out where. `docs/operating.md` walks through it.
//! Its cache of pictures does not leak: it shrinks when memory is short.
//!
//! ```text
//! GRANULE_OPTIONS=profile=512K,soft_limit=256M cargo run --release -p granule-axum -- [PORT]
//! ```

mod catalogue;
mod history;
mod operations;
mod pictures;

use axum::extract::Path;
use axum::response::IntoResponse;
use axum::routing::{delete, get};
use axum::{Router, middleware};
use std::error::Error;
use std::net::Ipv4Addr;
use tokio::net::TcpListener;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

async fn search(Path(term): Path<String>) -> String {
    let page = catalogue::results_page(&term);
    history::remember(&term, &page);
    page
}

async fn picture(Path(product): Path<u32>) -> impl IntoResponse {
    let (picture, was_cached) = pictures::get(product);
    let cache = if was_cached { "hit" } else { "miss" };
    ([("content-type", "image/x-portable-graymap"), ("x-cache", cache)], picture)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let port = std::env::args().nth(1).map_or(Ok(3000), |port| port.parse::<u16>());
    let port = port.map_err(|_| "usage: shop [PORT]")?;
    catalogue::load();
    tokio::spawn(operations::relieve_pressure(pictures::evict));

    // The routes after the layer answer even when memory is short, which is when they are needed.
    let app = Router::new()
        .route("/search/{term}", get(search))
        .route("/picture/{product}", get(picture))
        .route_layer(middleware::from_fn(operations::shed_load))
        .route("/history", delete(async || history::clear()))
        .route("/metrics", get(operations::metrics))
        .route("/debug/pprof/heap", get(operations::heap_profile));

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
