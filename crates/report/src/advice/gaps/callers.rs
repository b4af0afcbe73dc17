//! The lines that allocate, free and wait, as far as operators were recorded.
//!
//! Such calls are often too brief and too rare for samples to share their time out fairly.

use std::rc::Rc;

use foldhash::HashMap;
use warplens_store::Profile;
use warplens_store::read::{HostFrame, Owners, Result, Site};

use crate::advice::trace::{Call, Purpose};

pub(super) struct Callers<'a> {
    profile: &'a Profile,
    owners: Option<Owners<'a>>,
    /// By the index of a site.
    frames: HashMap<usize, Option<Rc<HostFrame>>>,
}

impl<'a> Callers<'a> {
    pub fn new(profile: &'a Profile) -> Result<Self> {
        let owners = profile.has_owners()?.then(|| Owners::new(profile));
        Ok(Self { profile, owners, frames: HashMap::default() })
    }

    /// The user's line that made a call, if it is such a call and that is known.
    pub fn of(&mut self, call: &Call) -> Result<Option<Rc<HostFrame>>> {
        let is_meant = matches!(call.purpose, Purpose::Allocate | Purpose::Wait);
        let Some(owners) = self.owners.as_mut().filter(|_| is_meant) else { return Ok(None) };
        let id = self.profile.owner_of_call(call.process, call.correlation)?;
        Ok(owners.get(id)?.and_then(|owner| {
            self.frames.entry(owner.site_index).or_insert_with(|| frame(&owner.site)).clone()
        }))
    }
}

/// Backward work has the line of its forward operator, which did not make the call.
fn frame(site: &Site) -> Option<Rc<HostFrame>> {
    let line = site.line?.try_into().ok()?;
    let frame = HostFrame::of_python(site.function.as_deref()?, site.file.as_deref()?, line);
    (frame.is_users && site.phase.as_deref() != Some("backward")).then(|| Rc::new(frame))
}
