//! The device memory that a run needs: which cards it fits, and what it streams where it does not.

use overtake_array::{EngineRole, Point, text};
use overtake_device::usable_bytes;
use overtake_measure::analysis::Summary;
use overtake_workloads::{LANGUAGE_MODELS, TRAINING};

use crate::document::Block;
use crate::peer_tables::{by_point, is_among, percent};
use crate::terminal::layout::Align::{Left, Right};

/// The usual sizes of cards. Their makers' GB is 2^30 bytes.
const CARDS: [u64; 6] = [4, 6, 8, 12, 16, 24];

/// The least of the usual sizes, in GB, that holds so many bytes beside the driver's own.
pub fn smallest_card(bytes: u64) -> Option<u64> {
    CARDS.into_iter().find(|&gigabytes| bytes <= usable_bytes(gigabytes << 30))
}

/// What `--device-memory` made of a run.
pub(crate) fn cap(summary: &Summary) -> Option<String> {
    let mut devices = summary.engines.iter().filter_map(|entry| entry.identity.device.as_ref());
    Some(format!("{} of device memory", text::bytes(devices.find_map(|device| device.memory_cap)?)))
}

/// For a device that streams weights, and for one that trains or runs a language model.
fn table(summary: &Summary, engine: &str) -> Option<(String, Block)> {
    let points = || summary.points.iter().map(|(point, _)| point);
    let bytes = |point: &Point| summary.figures(point, engine)?.device_bytes;
    let memory = |point: &Point| bytes(point).map(text::bytes);
    if points().any(|point| summary.streamed_bytes(point, engine) > 0) {
        let names =
            [("on the device", Right), ("streamed", Right), ("limit", Left), ("share", Right)];
        let table = by_point(
            summary,
            names.map(|(name, align)| (name.to_owned(), align)).into(),
            |point| {
                let streamed =
                    bytes(point).map(|_| text::bytes(summary.streamed_bytes(point, engine)));
                let share = summary.share(point, engine);
                vec![
                    memory(point),
                    streamed,
                    share.map(|share| share.limit.word().to_owned()),
                    share.map(percent),
                ]
            },
        );
        return Some((
            format!(
                "The weights do not all fit, so {engine} streams some from the host in each call:"
            ),
            Block::Table(table),
        ));
    }
    let is_large = is_among(summary, TRAINING) || is_among(summary, LANGUAGE_MODELS);
    let names = vec![("memory".to_owned(), Right), ("fits cards of".to_owned(), Left)];
    let table = by_point(summary, names, |point| vec![memory(point), bytes(point).map(cards)]);
    (is_large && points().any(|point| bytes(point).is_some()))
        .then(|| (format!("The device memory that {engine} needs:"), Block::Table(table)))
}

fn cards(bytes: u64) -> String {
    let Some(least) = smallest_card(bytes) else {
        return format!("more than {} GB", CARDS[CARDS.len() - 1]);
    };
    let fitting: Vec<String> =
        CARDS.iter().filter(|&&size| size >= least).map(u64::to_string).collect();
    format!("{} GB", fitting.join(", "))
}

pub(crate) fn tables(summary: &Summary) -> impl Iterator<Item = (String, Block)> {
    summary.with_role(EngineRole::Device).filter_map(|engine| table(summary, engine))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_card_keeps_room_for_its_driver() {
        assert_eq!(super::cards(7 << 29), "4, 6, 8, 12, 16, 24 GB");
        assert_eq!(super::cards((7 << 29) + 1), "6, 8, 12, 16, 24 GB");
        assert_eq!(super::cards(16 << 30), "24 GB");
        assert_eq!(super::cards(24 << 30), "more than 24 GB");
    }
}
