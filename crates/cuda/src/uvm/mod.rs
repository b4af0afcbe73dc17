//! The events of unified memory, read from the driver's own queue.
//!
//! CUPTI reads such a queue too, but drops events, with no word, when a kernel faults in thousands
//! of pieces. The interface is that of `nvidia-uvm` in NVIDIA's open kernel modules, whose second
//! layout of events is the same from 565 to 595. An older driver refuses it.

mod events;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::{ptr, slice};

use warplens_platform::host::monotonic_ns;

use self::events::{Decoder, ENTRY_BYTES, TYPES};
use crate::Driver;
use crate::cupti::{Migration, clock};
use crate::driver::uuid_text;

const DEVICE: &str = "/dev/nvidia-uvm";
const TOOLS_DEVICE: &str = "/dev/nvidia-uvm-tools";
const UVM_TOOLS_EVENT_QUEUE_ENABLE_EVENTS: libc::Ioctl = 58;
const UVM_TOOLS_FLUSH_EVENTS: libc::Ioctl = 67;
const UVM_TOOLS_INIT_EVENT_TRACKER_V2: libc::Ioctl = 76;
const UVM_TOOLS_GET_PROCESSOR_UUID_TABLE_V2: libc::Ioctl = 77;

/// 36 MiB. An H200 makes up to 1.3 million events a second.
const ENTRIES: u32 = 1 << 19;
/// The driver writes 257.
const MAX_PROCESSORS: usize = 4096;

/// What the driver and its reader share, beside the entries.
#[repr(C)]
struct Control {
    /// The next entry to read, and the first that may not be overwritten.
    get: [AtomicU32; 2],
    /// The next entry to write, and the first that is not yet whole.
    put: [AtomicU32; 2],
    /// For each type of event.
    dropped: [AtomicU64; 64],
}

#[repr(C)]
#[derive(Default)]
struct Tracker {
    entries: u64,
    count: u64,
    control: u64,
    processor: [u8; 16],
    all_processors: u32,
    device: u32,
    status: u32,
}

/// A request with one argument, and the driver's status.
#[repr(C)]
struct Request(u64, u32);

/// This process's queue. It lasts as long as the process.
pub struct Queue {
    /// CUDA's descriptor, which stands for the process's address space.
    device: RawFd,
    control: &'static Control,
    entries: usize,
    ordinals: HashMap<String, u32>,
    decoder: Decoder,
}

impl Queue {
    /// Starts the events. The driver must have been initialised.
    pub fn open(driver: &Driver) -> io::Result<Self> {
        let tools = File::options().read(true).write(true).open(TOOLS_DEVICE)?;
        let bytes = ENTRIES as usize * ENTRY_BYTES;
        let entries = map(bytes + size_of::<Control>())?;
        let tracks = |device: &RawFd| {
            let mut tracker = Tracker {
                entries: entries as u64,
                count: ENTRIES.into(),
                control: (entries + bytes) as u64,
                device: *device as u32,
                ..Tracker::default()
            };
            let (tools, request) = (tools.as_raw_fd(), UVM_TOOLS_INIT_EVENT_TRACKER_V2);
            // SAFETY: the memory that it names is never unmapped.
            let is_known = unsafe { call(tools, request, &mut tracker) };
            is_known && tracker.status == 0
        };
        // CUDA has several, of which the driver takes only the right one.
        let device = fs::read_dir("/proc/self/fd")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter(|&descriptor| is_device(descriptor))
            .find(tracks)
            .ok_or(io::ErrorKind::Unsupported)?;
        let mut enable = Request(TYPES.iter().map(|&kind| 1 << kind).sum(), 0);
        // SAFETY: its argument is a set of bits.
        if !unsafe { call(tools.as_raw_fd(), UVM_TOOLS_EVENT_QUEUE_ENABLE_EVENTS, &mut enable) }
            || enable.1 != 0
        {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // It is never used again, so a program that closes it can only end the events.
        let _ = tools.into_raw_fd();
        let uuid = |ordinal| Some((driver.device(ordinal).ok()?.uuid().ok()?, ordinal));
        Ok(Self {
            device,
            // SAFETY: this is zeroed memory of that size, at the start of a page.
            control: unsafe { &*ptr::with_exposed_provenance(entries + bytes) },
            entries,
            ordinals: (0..driver.device_count().unwrap_or(0)).filter_map(uuid).collect(),
            decoder: Decoder::default(),
        })
    }

    /// What has finished since the last read, on the monotonic clock.
    pub fn read(&mut self) -> Vec<Migration> {
        // The program may have closed it, and opened something else.
        let device = Some(self.device).filter(|&it| is_device(it));
        if let Some(device) = device {
            // The driver holds finished migrations back until this, or the next fault of the host.
            // SAFETY: it writes only a status.
            unsafe { call(device, UVM_TOOLS_FLUSH_EVENTS, &mut 0_u32) };
        }
        let get = self.control.get[1].load(Relaxed) % ENTRIES;
        let put = self.control.put[1].load(Acquire) % ENTRIES;
        if get == put {
            return Vec::new();
        }
        let entry = |step: u32| {
            let address = self.entries + ((get + step) % ENTRIES) as usize * ENTRY_BYTES;
            // SAFETY: the driver has written it, and leaves it alone until `get` has passed it.
            unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), ENTRY_BYTES) }
        };
        let mut found = self.decoder.decode((0..put.wrapping_sub(get) % ENTRIES).map(entry));
        self.control.get.iter().for_each(|it| it.store(put, Release));

        let processors = device.map(processors).unwrap_or_default();
        let (_, offset) = clock::compare(monotonic_ns, raw_ns);
        let mut known = HashMap::new();
        for it in &mut found {
            let ordinal =
                |index: u32| self.ordinals.get(&uuid_text(*processors.get(index as usize)?));
            it.device =
                it.device.and_then(|at| *known.entry(at).or_insert_with(|| ordinal(at).copied()));
            (it.start, it.end) = (it.start.wrapping_sub(offset), it.end.wrapping_sub(offset));
        }
        found
    }

    /// How many events found the queue full, since this was last asked.
    pub fn take_dropped(&self) -> u64 {
        self.control.dropped.iter().map(|it| it.swap(0, Relaxed)).sum()
    }
}

fn is_device(descriptor: RawFd) -> bool {
    fs::read_link(format!("/proc/self/fd/{descriptor}")).is_ok_and(|it| it == Path::new(DEVICE))
}

/// The UUID of each processor, by its index in events.
fn processors(device: RawFd) -> Vec<[u8; 16]> {
    let mut table = vec![[0; 16]; MAX_PROCESSORS];
    let mut request = Request(table.as_mut_ptr().expose_provenance() as u64, 0);
    // SAFETY: the table is larger than the driver's.
    unsafe { call(device, UVM_TOOLS_GET_PROCESSOR_UUID_TABLE_V2, &mut request) };
    table
}

/// Shared, since after a fork a private page could become a copy that the driver does not write.
fn map(bytes: usize) -> io::Result<usize> {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses the place.
    match unsafe { libc::mmap(ptr::null_mut(), bytes, access, kind, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        address => Ok(address.expose_provenance()),
    }
}

/// The clock that events have.
fn raw_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Returns whether the driver knows the request.
///
/// # Safety
///
/// `parameters` are those of the request, and any address in them is valid for it.
unsafe fn call<T>(descriptor: RawFd, request: libc::Ioctl, parameters: &mut T) -> bool {
    // SAFETY: as the caller promises.
    unsafe { libc::ioctl(descriptor, request, ptr::from_mut(parameters)) == 0 }
}
