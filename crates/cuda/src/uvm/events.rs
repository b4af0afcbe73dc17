//! From the queue's entries to migrations and faults. Devices are still the driver's indices, and
//! times are on the raw monotonic clock.

use std::collections::HashMap;

use crate::cupti::migrations::cause;
use crate::cupti::{Migration, MigrationKind};

pub(super) const ENTRY_BYTES: usize = 72;
const CPU_FAULT: u8 = 1;
const MIGRATION: u8 = 2;
const GPU_FAULT: u8 = 3;
const REPLAY: u8 = 4;
pub(super) const TYPES: [u8; 4] = [CPU_FAULT, MIGRATION, GPU_FAULT, REPLAY];

const HOST: u32 = 0;
/// A batch whose fault was fatal is never replayed.
const MAX_OPEN_BATCHES: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Decoder {
    /// The driver serves a GPU's faults in batches, and has each replayed when it is done. These
    /// wait for that, by GPU, kind of client and number, with the address of their latest fault.
    batches: HashMap<(u32, u8, u32), (Migration, u64)>,
}

impl Decoder {
    pub(super) fn decode<'a>(
        &mut self,
        entries: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Vec<Migration> {
        // A migration has the GPU's times, and the host's when it was queued. The one that began
        // soonest after that tells how far the GPU's clock is ahead.
        let mut leads = HashMap::new();
        for entry in entries.clone().filter(|entry| entry[0] == MIGRATION) {
            let lead = field::<8>(entry, 56).wrapping_sub(field::<8>(entry, 32)) as i64;
            let least = leads.entry(route(entry)).or_insert(lead);
            *least = lead.min(*least);
        }
        let decode = |entry: &[u8]| match entry[0] {
            MIGRATION => migration(entry, leads[&route(entry)] as u64),
            CPU_FAULT => Some(fault(MigrationKind::CpuFault, None, entry)),
            GPU_FAULT => {
                self.add_fault(entry);
                None
            }
            REPLAY => {
                let key = (field::<2>(entry, 2) as u32, entry[1], field::<4>(entry, 4) as u32);
                let (batch, _) = self.batches.remove(&key)?;
                Some(Migration { end: field::<8>(entry, 8), ..batch })
            }
            _ => None,
        };
        entries.filter_map(decode).collect()
    }

    fn add_fault(&mut self, entry: &[u8]) {
        if self.batches.len() >= MAX_OPEN_BATCHES {
            self.batches.clear();
        }
        let gpu = field::<2>(entry, 2) as u32;
        let new = fault(MigrationKind::GpuFault, Some(gpu), entry);
        let key = (gpu, entry[36], field::<4>(entry, 32) as u32);
        let (batch, latest) = self.batches.entry(key).or_insert((new, new.address));
        // Many warps fault on one page.
        batch.amount += u64::from(std::mem::replace(latest, new.address) != new.address);
    }
}

/// The processors that gave and took the pages.
fn route(entry: &[u8]) -> (u32, u32) {
    (field::<2>(entry, 4) as u32, field::<2>(entry, 6) as u32)
}

fn migration(entry: &[u8], lead: u64) -> Option<Migration> {
    let (kind, device) = match route(entry) {
        (HOST, HOST) => return None,
        (HOST, gpu) => (MigrationKind::ToDevice, gpu),
        (gpu, HOST) => (MigrationKind::ToHost, gpu),
        (_, gpu) => (MigrationKind::ToPeer, gpu),
    };
    let [address, amount, queued, seen, start, end] =
        [16, 24, 32, 40, 56, 64].map(|offset| field::<8>(entry, offset));
    let [start, end] = [start, end].map(|time| time.wrapping_sub(lead).min(seen).max(queued));
    // The driver numbers its causes as CUPTI does.
    let cause = cause(entry[1].into());
    Some(Migration { kind, cause, device: Some(device), address, amount, start, end })
}

fn fault(kind: MigrationKind, device: Option<u32>, entry: &[u8]) -> Migration {
    let (address, start) = (field::<8>(entry, 8), field::<8>(entry, 16));
    Migration { kind, cause: None, device, address, amount: 1, start, end: start }
}

fn field<const BYTES: usize>(entry: &[u8], offset: usize) -> u64 {
    let mut bytes = [0; 8];
    bytes[..BYTES].copy_from_slice(&entry[offset..offset + BYTES]);
    u64::from_le_bytes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From an H200 with driver 580: the first batches of faults of a stencil, with their
    /// migrations and replays, and then the host taking its first pages back.
    const STENCIL: &[u8] = include_bytes!("../../tests/fixtures/uvm-events.bin");

    fn total(all: &[Migration], is_wanted: fn(MigrationKind) -> bool) -> (usize, u64) {
        let wanted = || all.iter().filter(|it| is_wanted(it.kind));
        (wanted().count(), wanted().map(|it| it.amount).sum())
    }

    #[test]
    fn real_events_give_the_same_however_they_are_split() {
        for bytes in [STENCIL.len(), 100 * ENTRY_BYTES] {
            let mut decoder = Decoder::default();
            let decode = |part: &[u8]| decoder.decode(part.chunks(ENTRY_BYTES));
            let all: Vec<_> = STENCIL.chunks(bytes).flat_map(decode).collect();
            assert_eq!(total(&all, |it| matches!(it, MigrationKind::ToDevice)), (125, 2_490_368));
            assert_eq!(total(&all, |it| matches!(it, MigrationKind::ToHost)), (12, 2_097_152));
            assert_eq!(total(&all, |it| matches!(it, MigrationKind::GpuFault)), (3, 121));
            assert_eq!(total(&all, |it| matches!(it, MigrationKind::CpuFault)), (6, 6));
            assert!(all.iter().all(|it| it.start <= it.end && it.end - it.start < 5_000_000));
        }
    }

    #[test]
    fn pages_arrive_while_the_faults_that_asked_for_them_are_served() {
        let all = Decoder::default().decode(STENCIL.chunks(ENTRY_BYTES));
        let last_fault = all.iter().rfind(|it| matches!(it.kind, MigrationKind::GpuFault)).unwrap();
        for moved in all.iter().filter(|it| matches!(it.kind, MigrationKind::ToDevice)) {
            assert!(moved.start < moved.end && moved.device == Some(1), "{moved:?}");
            // The driver noticed that they had arrived only 73 ms later.
            assert!(field::<8>(STENCIL, 16) < moved.start && moved.end < last_fault.end + 20_000);
        }
    }
}
