//! Activity records, as CUPTI 13 lays them out.

use std::ffi::{CStr, CString};
use std::fs;

use serde::Deserialize;

const COPY: u32 = 1;
const PEER_COPY: u32 = 22;
const UNIFIED_MEMORY: u32 = 25;
const MEMORY: u32 = 49;
pub const DRIVER: u32 = 4;
pub const RUNTIME: u32 = 5;
pub const SERIAL_KERNEL: u32 = 3;
pub const KERNEL: u32 = 10;
pub const GRAPH: u32 = 51;

/// The room that a record takes in a buffer, which is enough for any release's.
pub fn size_of_kind(kind: u32) -> usize {
    match kind {
        DRIVER | RUNTIME => 40,
        KERNEL | SERIAL_KERNEL => 248,
        _ => 128,
    }
}

#[derive(Clone)]
pub struct Record {
    pub bytes: Vec<u8>,
    /// When its work finishes.
    pub ready_at: u64,
}

pub struct Launch {
    pub name: &'static CStr,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Zeros for a launch with no clusters.
    pub cluster: [u32; 3],
    pub stream: u32,
    pub correlation: u32,
    pub graph: u32,
    pub node: u64,
}

impl Record {
    fn new(kind: u32, size: usize) -> Self {
        Self { bytes: vec![0; size], ready_at: 0 }.with(0, &kind.to_ne_bytes())
    }

    fn with(mut self, offset: usize, value: &[u8]) -> Self {
        self.bytes[offset..][..value.len()].copy_from_slice(value);
        self
    }

    fn with_words(self, offset: usize, words: &[u32]) -> Self {
        self.with(offset, &words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())
    }

    fn with_times(self, offset: usize, times: [u64; 2]) -> Self {
        self.with(offset, times.map(u64::to_ne_bytes).as_flattened())
    }

    pub fn word(&self, offset: usize) -> u32 {
        u32::from_ne_bytes(*self.bytes[offset..].first_chunk().unwrap())
    }

    pub fn is_kernel_of(&self, correlation: u32) -> bool {
        self.word(0) == KERNEL && self.word(92) == correlation
    }

    pub fn kernel(kind: u32, launch: &Launch, times: [u64; 2]) -> Self {
        let record = Self::new(kind, 216)
            .with_times(16, times)
            .with_words(44, &[1, launch.stream])
            .with_words(52, &[launch.grid, launch.block].concat())
            .with_words(92, &[launch.correlation])
            .with(104, &launch.name.as_ptr().expose_provenance().to_ne_bytes())
            .with(144, &launch.node.to_ne_bytes())
            .with_words(156, &[launch.graph])
            .with_words(176, &launch.cluster);
        Self { ready_at: times[1], ..record }
    }

    pub fn graph(graph: u32, stream: u32, correlation: u32, times: [u64; 2]) -> Self {
        let record = Self::new(GRAPH, 56)
            .with_words(4, &[correlation])
            .with_times(8, times)
            .with_words(28, &[graph, 1, stream]);
        Self { ready_at: times[1], ..record }
    }

    /// A copy from pinned memory to the device.
    pub fn upload(bytes: u64, stream: u32, correlation: u32, time: u64) -> Self {
        Self::new(COPY, 96)
            .with(4, &[1, 2, 3])
            .with(8, &bytes.to_ne_bytes())
            .with_times(16, [time, time + 1])
            .with_words(36, &[1, stream, correlation])
    }

    /// A copy from the memory of one GPU to that of another, which the first one makes.
    pub fn peer_copy(source: u32, target: u32, bytes: u64, time: u64) -> Self {
        Self::new(PEER_COPY, 96)
            .with(4, &[10, 3, 3])
            .with(8, &bytes.to_ne_bytes())
            .with_times(16, [time, time + 1])
            .with_words(32, &[source, 1, 7, source, 1, target, 2])
    }

    pub fn allocation(freed: bool, address: u64, bytes: u64, correlation: u32, time: u64) -> Self {
        Self::new(MEMORY, 128)
            .with_words(4, &[1 + u32::from(freed), 3, correlation])
            .with(16, [address, bytes, time].map(u64::to_ne_bytes).as_flattened())
    }

    /// The same allocation, of this kind of memory.
    pub fn of_memory(self, kind: u32) -> Self {
        self.with_words(8, &[kind])
    }

    pub fn migration(counter: u32, address: u64, value: u64, flags: u32, time: u64) -> Self {
        Self::new(UNIFIED_MEMORY, 104)
            .with_words(4, &[counter])
            .with(8, [value, time, time + 1, address].map(u64::to_ne_bytes).as_flattened())
            .with_words(56, &[flags])
    }

    pub fn driver_call(id: u32, tid: u32, correlation: u32, result: u32, times: [u64; 2]) -> Self {
        Self::new(DRIVER, 40)
            .with_words(4, &[id])
            .with_times(8, times)
            .with_words(28, &[tid, correlation, result])
    }

    pub fn later_by(mut self, offset: u64) -> Self {
        let places: &[usize] = match self.word(0) {
            DRIVER | RUNTIME | GRAPH => &[8, 16],
            MEMORY => &[32],
            _ => &[16, 24],
        };
        for &place in places {
            let time = self
                .bytes
                .get(place..place + 8)
                .map_or(0, |it| u64::from_ne_bytes(it.try_into().unwrap()));
            if time != 0 {
                self = self.with(place, &time.wrapping_add(offset).to_ne_bytes());
            }
        }
        self
    }

    /// A kernel's or a graph's record as a forced flush gives it while that runs.
    pub fn without_times(self) -> Self {
        let offset = if self.word(0) == GRAPH { 8 } else { 16 };
        self.with_times(offset, [0, 0])
    }
}

/// A file written by `gpu/record_fixtures.py`.
#[derive(Deserialize)]
struct Recording {
    records: Vec<Recorded>,
}

#[derive(Deserialize)]
struct Recorded {
    hex: String,
    /// Where the record holds times, which count from the start of the recording.
    times: Vec<usize>,
    /// A kernel's name, and where its pointer goes.
    kernel: Option<(usize, CString)>,
    /// The name of an API function.
    call: Option<String>,
}

/// The records of a file as if the recording had begun at `start`, with our ids for its calls.
pub fn load(path: &str, start: u64, call_id: impl Fn(&str) -> u32) -> Vec<Record> {
    let recording: Recording = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let revive = |Recorded { hex, times, kernel, call }| {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let mut record =
            Record { bytes: (0..hex.len()).step_by(2).map(byte).collect(), ready_at: 0 };
        for offset in times {
            let time = u64::from_ne_bytes(*record.bytes[offset..].first_chunk().unwrap());
            record = record.with(offset, &(start + time).to_ne_bytes());
        }
        if let Some((offset, name)) = kernel {
            record = record.with(offset, &name.into_raw().expose_provenance().to_ne_bytes());
        }
        match call {
            Some(name) => record.with_words(4, &[call_id(&name)]),
            None => record,
        }
    };
    recording.records.into_iter().map(revive).collect()
}
