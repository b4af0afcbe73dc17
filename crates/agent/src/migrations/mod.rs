//! Records of unified memory, which are switched on when the program first has any.
//!
//! They come from the driver's own queue where that can be read, and otherwise from CUPTI. They
//! then stay on, and those from outside a window are dropped: the driver queues them apart from
//! CUPTI's other records, and could lose the last ones at a switch.

mod neighbours;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use warplens_causes::MIGRATIONS_INCOMPLETE;
use warplens_cuda::cupti::{self, Activity, Event, MemoryKind, Site};
use warplens_cuda::uvm::Queue;
use warplens_platform::host::monotonic_ns;
use warplens_spool::Record;
use warplens_spool::migrations::{Migration, MigrationCause, MigrationKind};

use crate::calls::CallKind;
use crate::feature::Feature;
use crate::lock;
use crate::own_calls::{is_own, own};
use crate::services::Services;

const MAX_PENDING: usize = 1 << 14;

pub(crate) struct Migrations {
    services: &'static Services,
    /// Whether the program has asked for managed memory.
    is_asked: AtomicBool,
    /// Whether it has some that it never asked for by name, such as a `__managed__` variable.
    is_found: AtomicBool,
    /// Set once the records have been asked for, with the driver's queue unless CUPTI has them.
    started: OnceLock<Option<Mutex<Queue>>>,
    /// Records that wait for their neighbours.
    pending: Mutex<Vec<Migration>>,
}

impl Migrations {
    /// `None` unless migrations are traced.
    pub(crate) fn start(services: &'static Services) -> Option<&'static Self> {
        if !services.session.plan.trace.migrations {
            return None;
        }
        services.switch.watch(&[CallKind::AllocateManaged]);
        let (is_asked, is_found, started, pending) = Default::default();
        Some(Box::leak(Box::new(Self { services, is_asked, is_found, started, pending })))
    }

    fn switch_on(&self) {
        if !self.services.session.window.is_open(monotonic_ns()) {
            return;
        }
        self.started.get_or_init(|| {
            log::debug!("switching on the records of unified memory");
            let queue = own(|| Queue::open(&self.services.driver));
            if let Err(refusal) = &queue {
                log::debug!("the driver's queue cannot be read: {refusal}");
                if let Err(error) = own(|| self.services.cupti.trace_migrations()) {
                    let finding = MIGRATIONS_INCOMPLETE.finding();
                    self.services.report(finding.evidence(error.to_string()));
                }
            }
            queue.ok().map(Mutex::new)
        });
    }

    /// Says so if managed memory came to light only through its record, after it was made.
    fn take_found(&self) -> bool {
        let is_late = self.is_found.swap(false, Ordering::Relaxed)
            && !self.is_asked.swap(true, Ordering::Relaxed);
        if is_late {
            let seen = "managed memory was noticed only after it was made, as a `__managed__` \
                        variable is, so its first migrations have no records";
            let step = "Call cudaMallocManaged once, for any size, before such memory is used.";
            self.services.report(MIGRATIONS_INCOMPLETE.finding().evidence(seen).first_try(step));
        }
        is_late
    }

    fn add(&self, migration: cupti::Migration) {
        if !self.services.switch.was_off(migration.start, migration.start) {
            let mut pending = lock(&self.pending);
            pending.push(convert(migration));
            if pending.len() == MAX_PENDING {
                drop(pending);
                self.write();
            }
        }
    }

    fn read_queue(&self) {
        let Some(Some(queue)) = self.started.get() else { return };
        let mut queue = lock(queue);
        queue.read().into_iter().for_each(|it| self.add(it));
        if queue.take_dropped() > 0 {
            let seen = "the driver made events faster than they were read, and dropped some";
            let mut finding = MIGRATIONS_INCOMPLETE.finding().evidence(seen);
            finding.fix = vec!["Leave warplens a free core, and a local disk for `-o`.".into()];
            self.services.report(finding);
        }
    }

    fn write(&self) {
        let pending = std::mem::take(&mut *lock(&self.pending));
        for migration in neighbours::join(pending) {
            self.services.session.journal.add(&Record::Migration(migration));
        }
    }
}

impl Feature for Migrations {
    fn on(&self, event: &Event<'_>) {
        if let Event::Call(call) = *event
            && self.services.calls.kind(call) == CallKind::AllocateManaged
            && call.site() == Site::Enter
            && !is_own()
        {
            self.is_asked.store(true, Ordering::Relaxed);
            self.switch_on();
        }
    }

    fn amend(&self, activity: &mut Activity<'_>) -> bool {
        match *activity {
            Activity::Allocation(it) if matches!(it.kind, MemoryKind::Managed) => {
                self.is_found.store(true, Ordering::Relaxed);
            }
            Activity::Migration(it) => self.add(it),
            _ => {}
        }
        true
    }

    fn tick(&self) {
        if self.take_found() {
            self.switch_on();
        }
        self.read_queue();
        self.write();
    }

    fn switched(&self) {
        if self.is_asked.load(Ordering::Relaxed) {
            self.switch_on();
        }
    }

    fn end_window(&self) {
        self.take_found();
        self.read_queue();
        self.write();
    }
}

fn convert(migration: cupti::Migration) -> Migration {
    let cupti::Migration { kind, cause, device, address, amount, start, end } = migration;
    let kind = match kind {
        cupti::MigrationKind::ToDevice => MigrationKind::ToDevice,
        cupti::MigrationKind::ToHost => MigrationKind::ToHost,
        cupti::MigrationKind::ToPeer => MigrationKind::ToPeer,
        cupti::MigrationKind::GpuFault => MigrationKind::GpuFault,
        cupti::MigrationKind::CpuFault => MigrationKind::CpuFault,
    };
    let cause = cause.map(|cause| match cause {
        cupti::MigrationCause::Fault => MigrationCause::Fault,
        cupti::MigrationCause::Prefetch => MigrationCause::Prefetch,
        cupti::MigrationCause::Eviction => MigrationCause::Eviction,
        cupti::MigrationCause::AccessCounter => MigrationCause::AccessCounter,
    });
    Migration { kind, cause, device, address, amount, start, end: end.max(start) }
}
