//! On Windows, only CUPTI has the events of unified memory.

use std::io;

use crate::Driver;
use crate::cupti::Migration;

/// There is none.
pub enum Queue {}

#[allow(missing_docs)]
impl Queue {
    pub fn open(_: &Driver) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn read(&mut self) -> Vec<Migration> {
        match *self {}
    }

    pub fn take_dropped(&self) -> u64 {
        match *self {}
    }
}
