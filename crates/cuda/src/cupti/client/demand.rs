//! Having CUPTI produce what either client asks for, so that neither switches off the other's.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Mutex;

use super::relay::{self, OURS, THEIRS};
use super::{Host, SUCCESS, host, lock, outbox, status};
use crate::Result;
use crate::cupti::callbacks::MAX_FUNCTION_ID;
use crate::cupti::records::kind_id;
use crate::cupti::{ActivityKind, Api, Cupti, Defect, Flush, Subscription, buffers};

constants! {
    CUPTI_CB_DOMAIN_NVTX = 5;
    CUPTI_ACTIVITY_KIND_MARKER = 12;
}

const IDS: RangeInclusive<u32> = 1..=MAX_FUNCTION_ID;

/// It is held while CUPTI is called, so the callbacks for buffers never take it.
static DEMAND: Mutex<Demand> =
    Mutex::new(Demand { ours: Records::new(), theirs: Records::new(), wants_ranges: false });

struct Demand {
    ours: Records,
    theirs: Records,
    wants_ranges: bool,
}

/// The records that one client asks for.
struct Records {
    kinds: BTreeSet<u32>,
    /// Functions, by the kind of their records and their id. Theirs has each one that it gets.
    calls: BTreeSet<(u32, u32)>,
}

impl Records {
    const fn new() -> Self {
        Self { kinds: BTreeSet::new(), calls: BTreeSet::new() }
    }

    fn selects_from(&self, kind: u32) -> bool {
        self.calls.range((kind, 0)..=(kind, u32::MAX)).next().is_some()
    }
}

impl Demand {
    fn apply_kind(&self, cupti: &Cupti, kind: u32) -> Result<()> {
        let on = self.theirs.kinds.contains(&kind);
        let stays_on = kind == kind_id(ActivityKind::Kernel) && cupti.has(Defect::UnsafeToSwitch);
        if self.ours.kinds.contains(&kind) || !on && stays_on {
            return Ok(());
        }
        // Disabling a kind would undo our selection of calls, and lose some until it is made again.
        if on || !self.ours.selects_from(kind) {
            cupti.switch_kind(kind, on)?;
        }
        if let Some(api) = api_of(kind) {
            for (id, _) in cupti.functions(api) {
                let _ = self.apply_call(cupti, api, id);
            }
        }
        Ok(())
    }

    fn apply_call(&self, cupti: &Cupti, api: Api, id: u32) -> Result<()> {
        let kind = kind_id(ActivityKind::Calls(api));
        let is_selected =
            [&self.ours, &self.theirs].iter().any(|it| it.calls.contains(&(kind, id)));
        cupti.switch_call(api, id, is_selected || self.ours.kinds.contains(&kind))
    }
}

/// Switches a kind of record for us.
pub(in crate::cupti) fn switch_our_kind(cupti: &Cupti, kind: u32, on: bool) -> Result<()> {
    let mut demand = lock(&DEMAND);
    set(&mut demand.ours.kinds, kind, on);
    let is_theirs = demand.theirs.kinds.contains(&kind) || demand.theirs.selects_from(kind);
    if !on && is_theirs && host().is_some() { Ok(()) } else { cupti.switch_kind(kind, on) }
}

/// Switches the records of one function for us.
pub(in crate::cupti) fn switch_our_call(cupti: &Cupti, api: Api, id: u32, on: bool) -> Result<()> {
    let mut demand = lock(&DEMAND);
    let call = (kind_id(ActivityKind::Calls(api)), id);
    cupti.switch_call(api, id, on || demand.theirs.calls.contains(&call))?;
    set(&mut demand.ours.calls, call, on);
    Ok(())
}

/// Switches a callback on for us.
pub(in crate::cupti) fn enable_our_callback(
    subscription: Subscription,
    domain: u32,
    id: u32,
) -> Result<()> {
    let _demand = lock(&DEMAND);
    OURS.set(domain, id, true);
    apply_callback(subscription, domain, id)
}

pub(super) fn switch_kind(kind: u32, on: bool) -> u32 {
    let host = host();
    let was_on = |them: &Records| them.kinds.contains(&kind) || them.selects_from(kind);
    let was_on = was_on(&lock(&DEMAND).theirs);
    if on && !was_on {
        begin_records(host, kind);
    }
    let mut demand = lock(&DEMAND);
    demand.wants_ranges |= kind == CUPTI_ACTIVITY_KIND_MARKER;
    set(&mut demand.theirs.kinds, kind, on);
    if api_of(kind).is_some() {
        for id in IDS {
            set(&mut demand.theirs.calls, (kind, id), on);
        }
        if on {
            outbox::select_calls(kind, IDS, true);
        }
    }
    let applied = host.filter(|_| on || was_on).map(|host| demand.apply_kind(host.cupti, kind));
    drop(demand);
    if !on && was_on {
        settle(host);
        outbox::end(host, kind);
    }
    applied.map_or(SUCCESS, status)
}

pub(super) fn switch_call(api: Api, id: u32, on: bool) -> u32 {
    let (host, kind) = (host(), kind_id(ActivityKind::Calls(api)));
    if on && !lock(&DEMAND).theirs.selects_from(kind) {
        begin_records(host, kind);
        outbox::select_calls(kind, IDS, false);
    }
    outbox::select_calls(kind, id..=id, on);
    let mut demand = lock(&DEMAND);
    set(&mut demand.theirs.calls, (kind, id), on);
    host.map_or(SUCCESS, |host| status(demand.apply_call(host.cupti, api, id)))
}

/// Switches off every record of theirs.
pub(super) fn end_kinds() {
    let calls = [Api::Driver, Api::Runtime].map(|api| kind_id(ActivityKind::Calls(api)));
    let kinds = lock(&DEMAND).theirs.kinds.clone();
    for kind in kinds.into_iter().chain(calls) {
        switch_kind(kind, false);
    }
}

pub(super) fn switch_callback(domain: u32, id: u32, on: bool) -> u32 {
    let mut demand = lock(&DEMAND);
    // NVTX talks to us and not to CUPTI, which so has nothing to tell.
    if domain == CUPTI_CB_DOMAIN_NVTX {
        demand.wants_ranges |= on;
        return SUCCESS;
    }
    // Proton pads its lists with 0. Switching that off silences a whole domain, and so us.
    if id == 0 {
        return SUCCESS;
    }
    THEIRS.set(domain, id, on);
    host().map_or(SUCCESS, |host| status(apply_callback(host.subscription, domain, id)))
}

/// Goes id by id, since switching a whole domain off would take our callbacks too.
pub(super) fn switch_domains(domains: RangeInclusive<u32>, on: bool) -> u32 {
    for domain in domains {
        for id in IDS.filter(|&id| THEIRS.has(domain, id) != on) {
            switch_callback(domain, id, on);
        }
    }
    SUCCESS
}

/// Does what the other client asked for before CUDA started.
pub(super) fn catch_up(host: &Host) {
    let demand = lock(&DEMAND);
    for &kind in &demand.theirs.kinds {
        let _ = demand.apply_kind(host.cupti, kind);
    }
    for &(kind, id) in demand.theirs.calls.iter().filter(|it| !demand.theirs.kinds.contains(&it.0))
    {
        let _ = api_of(kind).map(|api| demand.apply_call(host.cupti, api, id));
    }
    for domain in relay::DOMAINS.filter(|_| relay::is_subscribed()) {
        for id in IDS.filter(|&id| THEIRS.has(domain, id)) {
            let _ = apply_callback(host.subscription, domain, id);
        }
    }
}

pub(super) fn wants_ranges() -> bool {
    lock(&DEMAND).wants_ranges
}

fn apply_callback(subscription: Subscription, domain: u32, id: u32) -> Result<()> {
    subscription.switch_callback(domain, id, OURS.has(domain, id) || THEIRS.has(domain, id))
}

fn begin_records(host: Option<&Host>, kind: u32) {
    settle(host);
    // If CUPTI holds nothing older, no clock is needed to tell which records are theirs.
    outbox::begin(host, kind, buffers::any_lent());
}

/// Takes the finished records out of CUPTI, before a change in whose they are.
fn settle(host: Option<&Host>) {
    if let Some(Host { cupti, .. }) = host.filter(|_| !relay::is_relaying())
        && !cupti.has(Defect::UnsafeToSwitch)
    {
        let _ = cupti.flush(Flush::Finished);
    }
}

pub(super) fn api_of(kind: u32) -> Option<Api> {
    [Api::Driver, Api::Runtime].into_iter().find(|&api| kind_id(ActivityKind::Calls(api)) == kind)
}

fn set<T: Ord>(items: &mut BTreeSet<T>, item: T, on: bool) {
    if on {
        items.insert(item);
    } else {
        items.remove(&item);
    }
}
