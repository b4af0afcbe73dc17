//! What an export says beside its events: its clock, command, host, processes and GPUs.

use std::collections::BTreeMap;

use warplens_names::mask_secrets;
use warplens_platform::{Rank, quote_command};
use warplens_spool::record::{Device, SmLimits};

use super::database::Row;
use super::{Reader, split_id};
use crate::error::Result;
use crate::event::clip;
use crate::trace::reserved_shared_bytes;

const MAX_WORDS: u32 = 1024;
const MAX_VARIABLES: usize = 1024;
const MAX_GPUS: usize = 256;
const MAX_TEXT_BYTES: usize = 4 << 10;

fn text(row: &Row<'_>, column: &str) -> Option<String> {
    row.text(column).map(|it| clip(&it, MAX_TEXT_BYTES).to_owned())
}

impl Reader<'_> {
    /// Call it last: an export lists every process and thread of its machine, and few are wanted.
    pub(super) fn session(&mut self) -> Result<()> {
        self.origin()?;
        self.capture()?;
        self.processes()?;
        self.devices()
    }

    fn origin(&mut self) -> Result<()> {
        let Self { database, trace, .. } = self;
        trace.run.tool = "Nsight Systems".to_owned();
        for table in ["META_DATA_EXPORT", "EXPORT_META_DATA"] {
            database.each(table, "name value", |row| {
                if row.text("name").as_deref() == Some("EXPORT_PRODUCT_NAME")
                    && row.text("value").is_some_and(|name| name.contains("warplens"))
                {
                    trace.run.tool = "warplens export".to_owned();
                }
                Ok(())
            })?;
        }
        database.each("TARGET_INFO_SESSION_START_TIME", "utcEpochNs", |row| {
            trace.epoch_unix_ns = row.integer("utcEpochNs").unwrap_or(0);
            Ok(())
        })?;
        let mut driver_version = None;
        database.each("TARGET_INFO_SYSTEM_ENV", "name value", |row| {
            match (row.text("name").as_deref(), text(row, "value")) {
                (Some("Hostname"), Some(host)) => trace.run.host = host,
                (Some("CudaDriverVersion"), Some(version)) => driver_version = version.parse().ok(),
                _ => {}
            }
            Ok(())
        })?;
        for (&pid, traced) in &mut trace.processes {
            (traced.process.pid, traced.cuda.driver_version) = (pid as u32, driver_version);
            traced.process.host.clone_from(&trace.run.host);
        }
        Ok(())
    }

    /// Of the command's environment, only a rank is kept.
    fn capture(&mut self) -> Result<()> {
        let (mut words, mut variables) = (BTreeMap::new(), BTreeMap::new());
        self.database.each("META_DATA_CAPTURE", "name value", |row| {
            let (name, value) =
                (row.text("name").unwrap_or_default(), text(row, "value").unwrap_or_default());
            let setting = name.strip_prefix("PROCESS_0:").unwrap_or_default();
            let argument = setting.strip_prefix("ARGUMENT_").and_then(|it| it.parse::<u32>().ok());
            if setting == "COMMAND" || argument.is_some_and(|place| place < MAX_WORDS) {
                words.insert(argument, value);
            } else if let ("ENVIRONMENT_VARIABLE", Some((name, value))) =
                (setting, value.split_once('='))
                && variables.len() < MAX_VARIABLES
            {
                variables.insert(name.to_owned(), value.trim_matches('"').to_owned());
            }
            Ok(())
        })?;
        self.trace.run.command = mask_secrets(&quote_command(words.values()));

        // With several processes on GPUs, the variables were those of their launcher.
        let mut on_gpus =
            self.trace.processes.values_mut().filter(|it| !it.used_devices.is_empty());
        if let (Some(only), None) = (on_gpus.next(), on_gpus.next())
            && let Some(rank) = Rank::in_environment(|name| variables.get(name).map(Into::into))
        {
            (only.process.rank, only.process.job_size) = (Some(rank.number), rank.of);
        }
        Ok(())
    }

    fn processes(&mut self) -> Result<()> {
        let Self { database, trace, strings } = self;
        database.each("PROCESSES", "globalPid name", |row| {
            if let Some(traced) = trace.processes.get_mut(&split_id(row.integer("globalPid")).0) {
                traced.process.command = mask_secrets(&text(row, "name").unwrap_or_default());
            }
            Ok(())
        })?;
        database.each("MPI_RANKS", "globalTid rank", |row| {
            if let Some(traced) = trace.processes.get_mut(&split_id(row.integer("globalTid")).0) {
                traced.process.rank = row.integer("rank");
            }
            Ok(())
        })?;
        database.each("ThreadNames", "globalTid nameId", |row| {
            let (pid, tid) = split_id(row.integer("globalTid"));
            if trace.has_thread(pid, tid)
                && let Some(name) = strings.of(row, "nameId")?
            {
                trace.name_thread(pid, tid, &name);
            }
            Ok(())
        })
    }

    /// A process's number for a GPU is not the machine's if `CUDA_VISIBLE_DEVICES` was set.
    fn devices(&mut self) -> Result<()> {
        let Self { database, trace, .. } = self;
        let mut gpus = BTreeMap::new();
        let columns = "id name uuid chipName totalMemory smCount computeMajor computeMinor maxWarpsPerSm \
                       maxBlocksPerSm maxRegistersPerSm maxShmemPerSm";
        database.each("TARGET_INFO_GPU", columns, |row| {
            if gpus.len() < MAX_GPUS {
                gpus.extend(row.integer::<u32>("id").map(|id| (id, device(row))));
            }
            Ok(())
        })?;
        let mut machine_ids = BTreeMap::new();
        database.each("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId", |row| {
            if let Some(key @ (pid, ordinal)) = row.integer("pid").zip(row.integer("cudaId"))
                && trace.processes.get(&pid).is_some_and(|it| it.used_devices.contains(&ordinal))
            {
                machine_ids.extend(row.integer("gpuId").map(|id| (key, id)));
            }
            Ok(())
        })?;
        for (&pid, traced) in &mut trace.processes {
            let describe = |&ordinal: &u32| {
                let gpu = gpus.get(machine_ids.get(&(pid, ordinal)).unwrap_or(&ordinal))?;
                Some(Device { ordinal, ..gpu.clone() })
            };
            traced.devices = traced.used_devices.iter().filter_map(describe).collect();
        }
        Ok(())
    }
}

fn device(row: &Row<'_>) -> Device {
    let compute_capability = row.integer("computeMajor").zip(row.integer("computeMinor"));
    let sm_limits = || {
        Some(SmLimits {
            threads: row.integer::<u32>("maxWarpsPerSm")?.checked_mul(32)?,
            blocks: row.integer("maxBlocksPerSm")?,
            registers: row.integer("maxRegistersPerSm")?,
            shared_bytes: row.integer("maxShmemPerSm")?,
            reserved_shared_bytes: reserved_shared_bytes(compute_capability?),
        })
    };
    let with_prefix = |uuid: String| {
        if uuid.starts_with("GPU-") || uuid.starts_with("MIG-") {
            uuid
        } else {
            format!("GPU-{uuid}")
        }
    };
    Device {
        ordinal: 0,
        uuid: text(row, "uuid").filter(|it| !it.is_empty()).map(with_prefix),
        name: text(row, "name"),
        chip: text(row, "chipName"),
        compute_capability,
        sm_count: row.integer("smCount"),
        memory_bytes: row.integer("totalMemory"),
        sm_limits: sm_limits(),
    }
}
