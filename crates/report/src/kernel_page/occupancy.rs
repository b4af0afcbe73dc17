//! How many warps fit on an SM, and what it would take to fit more.

use serde::Serialize;
use warplens_store::Profile;
use warplens_store::read::CounterResult;

use crate::counters::figures::Figures;

const WARP: i64 = 32;
/// A thread's registers are handed out this many at a time.
const REGISTER_STEP: i64 = 8;

/// The occupancy of a launch.
#[derive(Clone, Debug, Serialize)]
pub struct Occupancy {
    /// Resident warps while an SM was active, as a share of the most that it can hold.
    pub achieved_percent: Option<f64>,
    /// The share that fits.
    pub theoretical_percent: Option<f64>,
    /// The blocks that fit.
    pub blocks_per_sm: Option<i64>,
    /// `warps`, `blocks`, `registers` or `shared_memory`.
    pub limiter: Option<String>,
    /// How many times its grid fills the GPU.
    pub waves: Option<f64>,
    /// Of each thread.
    pub registers: i64,
    /// Of each block, static and dynamic.
    pub shared_bytes: i64,
    /// The least change that lets more blocks fit, if fewer registers or bytes can.
    pub next_step: Option<Step>,
    #[serde(skip)]
    pub(super) local_bytes: Option<i64>,
}

/// What a kernel would have to do with, and what that would give.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    /// The most registers of a thread, if it now has more.
    pub registers: Option<i64>,
    /// The most shared memory of a block, if it now has more.
    pub shared_bytes: Option<i64>,
    /// The blocks that would fit.
    pub blocks_per_sm: i64,
    /// Their warps, as a share of the most.
    pub theoretical_percent: f64,
}

impl Occupancy {
    pub(super) fn read(
        profile: &Profile,
        result: &CounterResult,
        figures: &Figures<'_>,
    ) -> rusqlite::Result<Self> {
        let sql = "SELECT theoretical_percent, blocks_per_sm, limiter, waves, registers,
                CAST(shared_bytes AS INT), local_per_thread,
                CAST(block_x * block_y * block_z AS INT), sm_threads, sm_blocks, sm_registers,
                sm_shared_bytes, compute_major
            FROM kernels k LEFT JOIN devices USING (device), occupancy WHERE id = ?1 AND kernel_id = ?1";
        let reserved = profile.reserved_shared_bytes(result.device.unwrap_or(-1))?;
        profile.sql().prepare_cached(sql)?.query_row([result.kernel_id], |row| {
            let (registers, shared_bytes) = (row.get(4)?, row.get(5)?);
            // A damaged profile has sizes with which the sums would overflow.
            let size = |at| row.get::<_, u32>(at).ok().map(i64::from);
            let next_step = || {
                let sm = Sm {
                    warps: size(8)? / WARP,
                    blocks: size(9)?,
                    registers: size(10)?,
                    shared_bytes: size(11)?,
                    reserved_bytes: u32::try_from(reserved?).ok()?.into(),
                    shared_step: if size(12)? < 8 { 256 } else { 128 },
                };
                let warps = (size(7)? + WARP - 1) / WARP;
                sm.next_step(Block { warps, registers: size(4)?, shared_bytes: size(5)? })
            };
            Ok(Self {
                achieved_percent: figures.occupancy_percent(),
                theoretical_percent: row.get(0)?,
                blocks_per_sm: row.get(1)?,
                limiter: row.get(2)?,
                waves: row.get(3)?,
                registers,
                shared_bytes,
                next_step: next_step(),
                local_bytes: row.get(6)?,
            })
        })
    }
}

#[derive(Clone, Copy)]
struct Block {
    warps: i64,
    registers: i64,
    shared_bytes: i64,
}

/// An SM's limits. It hands them out as the `occupancy` view has it, and a test holds the two together.
struct Sm {
    warps: i64,
    blocks: i64,
    registers: i64,
    shared_bytes: i64,
    /// What the driver keeps in each block.
    reserved_bytes: i64,
    shared_step: i64,
}

impl Sm {
    /// Every chip that gives counters has this many, each with its own registers.
    const PARTITIONS: i64 = 4;

    /// What it would take to fit one more block. Fewer registers may then fit several more.
    fn next_step(&self, now: Block) -> Option<Step> {
        let wanted = self.fitting(now).filter(|&blocks| blocks > 0)? + 1;
        let warps_in_partition = (wanted * now.warps + Self::PARTITIONS - 1) / Self::PARTITIONS;
        let registers = self.registers / Self::PARTITIONS / warps_in_partition / WARP;
        let bytes = self.shared_bytes / wanted / self.shared_step * self.shared_step;
        let then = Block {
            warps: now.warps,
            registers: now.registers.min(registers / REGISTER_STEP * REGISTER_STEP),
            shared_bytes: now.shared_bytes.min(bytes - self.reserved_bytes),
        };
        let blocks = self.fitting(then).filter(|&it| it >= wanted && then.shared_bytes >= 0)?;
        Some(Step {
            registers: (then.registers < now.registers).then_some(then.registers),
            shared_bytes: (then.shared_bytes < now.shared_bytes).then_some(then.shared_bytes),
            blocks_per_sm: blocks,
            theoretical_percent: 100.0 * (blocks * now.warps) as f64 / self.warps as f64,
        })
    }

    fn fitting(&self, block: Block) -> Option<i64> {
        let round_up = |amount: i64, step: i64| (amount + step - 1) / step * step;
        let by_warps = self.warps.checked_div(block.warps)?;
        let by_registers = (self.registers / Self::PARTITIONS)
            .checked_div(round_up(block.registers, REGISTER_STEP) * WARP)
            .map(|warps| warps * Self::PARTITIONS / block.warps);
        let bytes = round_up(block.shared_bytes + self.reserved_bytes, self.shared_step);
        let by_shared = self.shared_bytes.checked_div(bytes);
        [by_warps, self.blocks].into_iter().chain(by_registers).chain(by_shared).min()
    }
}
