//! Makes the status page from two collections, and keeps nothing while nobody looks at it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hyper::header::HeaderValue;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, sleep_until};

use crate::engine::flight::{Collection, Failure, Flight};
use crate::expose::status::{self, Setting};
use crate::lock::lock;
use crate::metrics::Snapshot;
use crate::overview::{Baseline, Depth, MIN_SPAN, Overview};

const REFRESH: Duration = Duration::from_secs(5);
/// An open page takes one in so many of the requests that a rate limit allows.
const TOKEN_SHARE: u32 = 4;
/// A rate over a longer time would not be the present one.
const MAX_SPAN: Duration = Duration::from_secs(20);

/// How often the page reloads, if a rate limit allows a request in each `token_interval`.
pub fn refresh(token_interval: Option<Duration>) -> Duration {
    token_interval.map_or(REFRESH, |it| it.saturating_mul(TOKEN_SHARE).max(REFRESH))
}

pub fn content_security_policy() -> Option<HeaderValue> {
    let hash = BASE64_STANDARD.encode(Sha256::digest(status::SCRIPT.as_bytes()));
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{hash}'; connect-src 'self'"
    );
    policy.try_into().ok()
}

#[derive(Default)]
pub struct Pages(Arc<Mutex<Option<Kept>>>);

struct Kept {
    /// Two, so that one is old enough however close together viewers come.
    older: Option<Baseline>,
    newer: Baseline,
    /// When `newer` is too old to be of use.
    expires: Instant,
    /// The last one, for the other requests that shared its collection.
    page: Option<(Collection, Bytes)>,
}

impl Pages {
    /// The first page after a pause takes a second, in which other requests go on as ever.
    pub async fn get(
        &self,
        flight: &Flight,
        deadline: Duration,
        setting: Setting<'_>,
    ) -> Result<(Collection, Bytes), Failure> {
        let (collection, snapshot) = flight.snapshot(deadline).await?;
        let wait = self.wait_for_rates(&snapshot);
        if wait.is_zero() {
            return Ok(self.render(collection, &snapshot, setting));
        }
        // The next collection can then reuse its buffers.
        drop(snapshot);
        sleep(wait).await;
        let (collection, snapshot) = flight.snapshot(deadline).await?;
        Ok(self.render(collection, &snapshot, setting))
    }

    /// How long it takes until a baseline is old enough.
    fn wait_for_rates(&self, snapshot: &Snapshot) -> Duration {
        let mut kept = lock(&self.0);
        let kept = kept.get_or_insert_with(|| self.keep(snapshot));
        let span = kept.older.as_ref().unwrap_or(&kept.newer).span_to(snapshot);
        MIN_SPAN.saturating_sub(span.unwrap_or_default())
    }

    fn keep(&self, snapshot: &Snapshot) -> Kept {
        let shared = self.0.clone();
        tokio::spawn(async move {
            let next = || {
                let mut kept = lock(&shared);
                kept.take_if(|kept| kept.expires <= Instant::now());
                kept.as_ref().map(|kept| kept.expires)
            };
            while let Some(expires) = next() {
                sleep_until(expires).await;
            }
        });
        Kept {
            older: None,
            newer: Overview::new(snapshot, None, Depth::Workloads).1,
            expires: Instant::now() + MAX_SPAN,
            page: None,
        }
    }

    fn render(
        &self,
        collection: Collection,
        snapshot: &Snapshot,
        setting: Setting<'_>,
    ) -> (Collection, Bytes) {
        let mut kept = lock(&self.0);
        let kept = kept.get_or_insert_with(|| self.keep(snapshot));
        if let Some(page) = kept.page.take().filter(|it| it.0 == collection) {
            return kept.page.insert(page).clone();
        }
        let is_ripe = kept.newer.span_to(snapshot) >= Some(MIN_SPAN);
        let earlier = kept.older.as_ref().filter(|_| !is_ripe);
        let earlier = Some(earlier.unwrap_or(&kept.newer));
        let (overview, baseline) = Overview::new(snapshot, earlier, Depth::Workloads);
        if is_ripe {
            kept.older = Some(std::mem::replace(&mut kept.newer, baseline));
            kept.expires = Instant::now() + MAX_SPAN;
        }
        let page = status::page(snapshot, &overview, setting);
        kept.page.insert((collection, page.into())).clone()
    }
}
