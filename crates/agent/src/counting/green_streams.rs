//! The streams of green contexts. CUPTI gives a kernel that it traces serially the primary context,
//! which would have it judged against all of the GPU's SMs.

use std::sync::Mutex;

use foldhash::HashMap;
use warplens_cuda::driver::Stream;

use crate::lock;
use crate::services::Services;

/// Each one's context, by CUPTI's ids.
#[derive(Default)]
pub(super) struct GreenStreams(Mutex<HashMap<u32, u32>>);

impl GreenStreams {
    /// Takes the stream of a launch.
    pub(super) fn note(&self, Services { driver, cupti, .. }: &Services, stream: Stream) {
        if driver.is_green(stream)
            && let Ok(context) = driver.context_of(stream)
            && let (Ok(stream), Ok(id)) =
                (cupti.stream_id(context, stream), cupti.context_id(context))
        {
            lock(&self.0).insert(stream, id);
        }
    }

    pub(super) fn context_of(&self, stream: u32) -> Option<u32> {
        lock(&self.0).get(&stream).copied()
    }
}
