//! Reading passes in one context.

use std::sync::atomic::{AtomicU64, Ordering};

use warplens_cuda::driver::Context;
use warplens_cuda::profiler::{Image, Mode, Profiler, RangeProfiler};

use crate::{Error, MetricConfig, Result};

/// What has been counted so far for a run of launches.
#[derive(Debug)]
pub struct Tally {
    id: u64,
    mode: Mode,
    capacity: usize,
    /// The raw counts, from the first pass on.
    pub image: Option<Image>,
    /// How many ranges the image should hold.
    pub ranges: usize,
}

impl Tally {
    /// An empty tally for up to `capacity` ranges.
    pub fn new(mode: Mode, capacity: usize) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        // With room for just one, CUPTI 13.0 can fail to decode a pass that comes after a new hold.
        let capacity = capacity.max(2);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), mode, capacity, image: None, ranges: 0 }
    }
}

/// Reads passes in one context, which must be current for every call and for the drop.
///
/// CUPTI steps through passes by itself, and joins them by a running number of ranges. It begins
/// both afresh only with a new hold on the counters, which takes about 170 ms against 10 for a
/// pass. So the hold is kept for as long as passes come in the order that it expects.
#[derive(Debug)]
pub struct Collector {
    profiler: &'static Profiler,
    context: Context,
    hold: Option<Hold>,
    open: Option<Open>,
}

#[derive(Debug)]
struct Hold {
    ranges: RangeProfiler,
    mode: Mode,
    capacity: usize,
    next: Next,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    /// Any tally that one pass completes.
    AnySingle,
    /// This pass of this tally.
    Pass(u64, u32),
}

#[derive(Debug)]
struct Open {
    /// The pass that CUPTI should announce when this one closes.
    following: u32,
}

impl Collector {
    /// It takes hold of the counters only at the first pass.
    pub fn new(profiler: &'static Profiler, context: Context) -> Result<Self> {
        profiler.initialize()?;
        Ok(Self { profiler, context, hold: None, open: None })
    }

    /// How much memory each range of a tally takes.
    pub fn bytes_per_range(&mut self, config: &MetricConfig) -> Result<usize> {
        const SOME: usize = 16;
        self.release();
        Ok(self.profiler.ranges(self.context)?.image_bytes(&config.configuration, SOME)? / SOME)
    }

    /// Opens a pass.
    pub fn open(&mut self, config: &MetricConfig, tally: &mut Tally, pass: u32) -> Result<()> {
        let Tally { id, mode, capacity, .. } = *tally;
        let single = config.passes() == 1 || mode == Mode::ReplayEachKernel;
        let wanted = if single { Next::AnySingle } else { Next::Pass(id, pass) };
        let fits =
            |hold: &Hold| hold.next == wanted && hold.mode == mode && hold.capacity >= capacity;
        let mut hold = match self.hold.take().filter(fits) {
            Some(hold) => hold,
            None => {
                log::debug!("taking a new hold on the counters");
                Hold { ranges: self.profiler.ranges(self.context)?, mode, capacity, next: wanted }
            }
        };
        let image = match tally.image.take() {
            Some(image) => image,
            None => hold.ranges.image(&config.configuration, capacity)?,
        };
        hold.ranges.start(&config.configuration, image, mode, capacity, pass)?;
        let following = if single { 0 } else { (pass + 1) % config.passes() };
        if !single {
            hold.next = Next::Pass(id, following);
        }
        (self.hold, self.open) = (Some(hold), Some(Open { following }));
        Ok(())
    }

    /// Begins the range that has this place in an open pass of [`Mode::Marked`].
    pub fn push(&mut self, place: usize) -> Result<()> {
        Ok(self.hold.as_mut().map_or(Ok(()), |hold| hold.ranges.push(place))?)
    }

    /// Ends that range.
    pub fn pop(&mut self) -> Result<()> {
        Ok(self.hold.as_mut().map_or(Ok(()), |hold| hold.ranges.pop())?)
    }

    /// Closes the pass, which covered this many launches, and adds it to the tally.
    pub fn close(&mut self, tally: &mut Tally, launches: usize) -> Result<()> {
        let (Some(mut hold), Some(open)) = (self.hold.take(), self.open.take()) else {
            return Ok(());
        };
        let announced = hold.ranges.stop()?;
        let (image, dropped) = hold.ranges.decode()?;
        tally.ranges = tally.ranges.max(launches);
        let found = self.profiler.range_count(&image)?;
        tally.image = Some(image);
        if announced != open.following {
            let expected = open.following;
            return Err(Error::Invalid(format!(
                "CUPTI went on to pass {announced}, not {expected}"
            )));
        }
        if found != tally.ranges || dropped > 0 {
            let (seen, expected) = (found + dropped, tally.ranges);
            return Err(Error::Invalid(format!(
                "CUPTI counted {seen} kernels where {expected} were launched"
            )));
        }
        self.hold = Some(hold);
        Ok(())
    }

    /// Closes the pass and forgets it, so that it can be read again.
    pub fn abandon(&mut self, tally: &mut Tally) -> Result<()> {
        let (Some(mut hold), Some(_)) = (self.hold.take(), self.open.take()) else { return Ok(()) };
        hold.ranges.stop()?;
        tally.image = Some(hold.ranges.abandon());
        Ok(())
    }

    /// Whether it keeps the counters from other processes.
    pub fn is_holding(&self) -> bool {
        self.hold.is_some()
    }

    /// Lets other processes have the counters.
    pub fn release(&mut self) {
        if let (Some(mut hold), Some(_)) = (self.hold.take(), self.open.take()) {
            let _ = hold.ranges.stop();
        }
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.release();
    }
}
