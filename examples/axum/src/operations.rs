//! The part to copy into a service of your own. Keep its two routes off the public network.

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use std::fmt::Write;
use std::io;
use std::time::Duration;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

/// Turns requests away while the process is over its soft limit.
pub async fn shed_load(request: Request, next: Next) -> Response {
    if granule::over_limit() {
        let retry = [(header::RETRY_AFTER, "1")];
        return (StatusCode::SERVICE_UNAVAILABLE, retry, "out of memory\n").into_response();
    }
    next.run(request).await
}

/// Has a cache `evict` as many bytes as the process holds too many, whenever it is over its soft limit.
///
/// One task does this, and waits between turns, because granule takes a moment to notice what was
/// freed. If every request evicted, the same excess would go many times over and empty the cache.
pub async fn relieve_pressure(evict: fn(usize)) {
    loop {
        sleep(Duration::from_secs(1)).await;
        let excess = granule::excess_bytes();
        if excess > 0 {
            spawn_blocking(move || evict(excess)).await.expect("eviction panicked");
        }
    }
}

/// The gauges, for Prometheus.
pub async fn metrics() -> Response {
    respond("text/plain; version=0.0.4", || Ok(exposition().into_bytes())).await
}

/// The heap profile, for `go tool pprof`.
pub async fn heap_profile() -> Response {
    respond("application/octet-stream", granule::profile::dump_pprof).await
}

/// Counting a big heap and naming functions both take too long for an async worker.
async fn respond(content_type: &'static str, make: fn() -> io::Result<Vec<u8>>) -> Response {
    match spawn_blocking(make).await.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(body) => ([(header::CONTENT_TYPE, content_type)], body).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

fn exposition() -> String {
    let (stats, allocated) = (granule::stats(), granule::allocated_bytes());
    let metrics = [
        ("allocated_bytes", allocated, "What the program holds."),
        ("committed_bytes", stats.committed_bytes, "Taken from the OS and not given back."),
        ("purgeable_bytes", stats.purgeable_bytes, "Free, and waiting to be given back."),
        ("over_limit", granule::over_limit().into(), "Whether it is over the soft limit."),
        ("excess_bytes", granule::excess_bytes(), "What should be freed to get under the limit."),
        ("purged_bytes_total", stats.purged_bytes, "Given back to the OS."),
        ("limit_hits_total", stats.limit_hits, "Allocations that the soft limit refused."),
    ];
    let mut text = String::new();
    for (name, value, help) in metrics {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let name = format!("granule_{name}");
        writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}").unwrap();
    }
    text
}
