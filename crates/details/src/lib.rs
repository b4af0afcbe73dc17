//! Reads what the agent only copied: kernel arguments, library logs and return addresses.
//!
//! - A [`Signature`] turns a parameter block into [`Argument`]s.
//! - A [`Shape`] comes from a library's log of a call, or is inferred from arguments.
//! - [`lines_at`] turns addresses into [`Line`]s, of which [`calling_line`] picks the user's.
//! - [`CubinLines`] gives the source line of a GPU instruction, and a [`Disassembly`] its text.
//!
//! ```
//! use warplens_details::Signature;
//! use warplens_spool::details::Description;
//!
//! let signature = Signature::new("_Z5scaleif", Some(&[[0, 4], [4, 4]]));
//! let block = [7_i32.to_le_bytes(), 2.5_f32.to_le_bytes()].concat();
//! let arguments = signature.read(&Description { block: &block, ..Description::default() });
//! assert_eq!((arguments[1].kind.as_str(), arguments[1].value.as_str()), ("float", "2.5"));
//! ```

#![forbid(unsafe_code)]

mod arguments;
mod cubin;
mod disassembly;
mod shapes;
mod symbols;

pub use arguments::{Argument, Signature};
pub use cubin::CubinLines;
pub use disassembly::{Disassembly, Listing, parse_listing};
pub use shapes::{Shape, UnknownFormat};
pub use symbols::{Line, calling_line, lines_at};
