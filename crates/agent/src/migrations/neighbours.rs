//! Joins the records of neighbouring pages, of which the driver gives dozens for each megabyte.

use warplens_spool::migrations::{BLOCK_BYTES, Migration, MigrationKind};

/// About what the driver takes to serve one fault.
const MAX_PAUSE_NS: u64 = 100_000;

/// The same bytes and faults in fewer records, in order of start.
pub(super) fn join(mut records: Vec<Migration>) -> Vec<Migration> {
    let group = |it: &Migration| (it.kind, it.cause, it.device, it.address / BLOCK_BYTES);
    records.sort_unstable_by_key(|it| (group(it), it.start));
    let mut joined = Vec::new();
    for mut rest in records.chunk_by_mut(|one, other| group(one) == group(other)) {
        while !rest.is_empty() {
            let (together, later) = rest.split_at_mut(count_together(rest));
            join_by_address(together, &mut joined);
            rest = later;
        }
    }
    joined.sort_unstable_by_key(|it| it.start);
    joined
}

/// How many of the first records follow each other with no pause.
fn count_together(records: &[Migration]) -> usize {
    // The time of a GPU's faults is charged to its kernel, so it must hold no pause at all.
    let pause = if records[0].kind == MigrationKind::GpuFault { 0 } else { MAX_PAUSE_NS };
    let mut end = records[0].end;
    for (count, record) in records.iter().enumerate() {
        if record.start > end.saturating_add(pause) {
            return count;
        }
        end = end.max(record.end);
    }
    records.len()
}

fn join_by_address(records: &mut [Migration], joined: &mut Vec<Migration>) {
    records.sort_unstable_by_key(|it| it.address);
    let mut open = records[0];
    for &next in &records[1..] {
        if open.kind.is_fault() || open.address.checked_add(open.amount) == Some(next.address) {
            open.amount = open.amount.saturating_add(next.amount);
            (open.start, open.end) = (open.start.min(next.start), open.end.max(next.end));
        } else {
            joined.push(std::mem::replace(&mut open, next));
        }
    }
    joined.push(open);
}

#[cfg(test)]
mod tests {
    use super::*;

    const HALF: u64 = BLOCK_BYTES / 2;

    /// Joins records of an address, an amount and a start, each 10 ns long.
    fn joined(kind: MigrationKind, records: &[[u64; 3]]) -> Vec<[u64; 4]> {
        let (cause, device) = (None, Some(0));
        let record = |&[address, amount, start]: &[u64; 3]| Migration {
            kind,
            cause,
            device,
            address,
            amount,
            start,
            end: start + 10,
        };
        let all = join(records.iter().map(record).collect());
        all.iter().map(|it| [it.address, it.amount, it.start, it.end]).collect()
    }

    #[test]
    fn pages_join_in_any_order_but_not_across_a_hole_a_block_or_a_pause() {
        let moved = |records| joined(MigrationKind::ToDevice, records);
        assert_eq!(moved(&[[HALF, HALF, 0], [0, HALF, 50]]), [[0, BLOCK_BYTES, 0, 60]]);
        assert_eq!(moved(&[[0, 4096, 0], [8192, 4096, 50]]).len(), 2);
        assert_eq!(moved(&[[HALF, HALF, 0], [BLOCK_BYTES, HALF, 50]]).len(), 2);
        assert_eq!(moved(&[[0, HALF, 0], [HALF, HALF, MAX_PAUSE_NS + 11]]).len(), 2);
        assert_eq!(moved(&[[0, HALF, 0], [0, HALF, 50]]), [[0, HALF, 0, 10], [0, HALF, 50, 60]]);
    }

    #[test]
    fn faults_of_a_gpu_join_only_while_they_overlap() {
        let faults = [[8192, 2, 0], [0, 1, 5], [4096, 4, 16]];
        assert_eq!(joined(MigrationKind::GpuFault, &faults), [[0, 3, 0, 15], [4096, 4, 16, 26]]);
        assert_eq!(joined(MigrationKind::CpuFault, &faults), [[0, 7, 0, 26]]);
    }
}
