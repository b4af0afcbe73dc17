//! The stacks of the host's samples, and which of their frames are the user's.

use std::rc::Rc;

use foldhash::HashMap;
use warplens_details::{Line, calling_line};

use super::Result;
use crate::Profile;

/// The caches are emptied when they hold about this much.
const MAX_HELD_BYTES: usize = 32 << 20;
/// Functions that only pass a call on, and so say nothing of what a line called.
const PYTORCH_WRAPPERS: [&str; 7] = [
    "_wrapped_call_impl",
    "_call_impl",
    "decorate_context",
    "wrapper",
    "inner",
    "_use_grad",
    "_fn",
];
const MAX_FRAMES: usize = 1024;
const MAX_TEXT_CHARS: usize = 500;

/// Parts of the paths of code that the user did not write: source files, and files of machine code.
const LIBRARY_FILES: &[&str] = &[
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "<frozen ",
    "<eval_with_key>",
    "/torchinductor_",
    "/usr/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/cuda_runtime",
    "/include/crt/",
    "/include/thrust/",
    "/include/cub/",
    "/include/cccl/",
    "/rustc/",
    "/rustlib/",
    "/.cargo/registry/",
];
const LIBRARY_FOLDERS: &[&str] =
    &["/usr/lib/", "/usr/lib64/", "/site-packages/", "/dist-packages/", "/lib/python3"];
/// How the names of such files of machine code begin, wherever they are.
const LIBRARIES: &str = "libc. libc- libm. libm- libmvec libpthread libdl librt. ld-linux linux-vdso \
    [vdso] libstdc++ libc++ libgcc libgfortran libgomp libomp libiomp libacc libcuda libcupti \
    libcublas libcudnn libcufft libcurand libcusolver libcusparse libnccl libnv libmpi libopen-pal \
    libopen-rte libpmix libucp libucs libuct libfabric mca_ libtorch libc10 libmkl libopenblas \
    libhdf5 libffi libpython python libwarplens";
/// How the names of functions begin that are linked into the user's own file.
const LIBRARY_FUNCTIONS: &[&str] =
    &["std::", "core::", "alloc::", "__gnu_cxx::", "__cuda", "cudart::", "libcudart_static"];

/// A place in the program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostFrame {
    /// Its name, without parameters or the type of its result.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line's number.
    pub line: Option<u32>,
    /// The file of machine code; `None` for Python.
    pub module: Option<String>,
    /// Whether it has a name, and is in no known library.
    pub is_users: bool,
}

impl HostFrame {
    fn new(line: Line) -> Self {
        let cut = |text: &str| text.chars().take(MAX_TEXT_CHARS).collect::<String>();
        let function =
            line.function.as_deref().map(without_parameters).map(without_result).map(cut);
        let (file, module) = (line.file.as_deref().map(cut), line.module.as_deref().map(cut));
        let mut frame = Self { function, file, line: line.line, module, is_users: false };
        frame.is_users = frame.function.is_some() && !frame.is_library();
        frame
    }

    /// A line of Python, equal to the frame that a sample there would have.
    pub fn of_python(function: &str, file: &str, line: u32) -> Self {
        let [function, file] = [function, file].map(|it| Some(it.to_owned()));
        Self::new(Line { function, file, line: Some(line), ..Line::default() })
    }

    fn is_library(&self) -> bool {
        let [function, file, module] =
            [&self.function, &self.file, &self.module].map(|it| it.as_deref().unwrap_or_default());
        let is_runtime_call =
            function.strip_prefix("cuda").is_some_and(|it| it.starts_with(char::is_uppercase));
        let is_linked_in = function == "_start"
            || is_runtime_call && file.is_empty()
            || LIBRARY_FUNCTIONS.iter().any(|start| function.starts_with(start));
        LIBRARY_FILES.iter().any(|part| file.contains(part))
            || LIBRARY_FOLDERS.iter().any(|part| module.contains(part))
            || module.starts_with("/lib/")
            || module.starts_with("/lib64/")
            || LIBRARIES.split_whitespace().any(|start| file_name(module).starts_with(start))
            || self.module.is_some() && is_linked_in
    }

    /// Its function or, with no symbol, the name of its file of machine code in brackets.
    pub fn name(&self) -> String {
        let module = || format!("[{}]", self.module.as_deref().map_or("unknown", file_name));
        self.function.clone().unwrap_or_else(module)
    }

    /// Such as `train.py:86` or, with no debugging information, `libm.so.6`.
    pub fn place(&self) -> Option<String> {
        let name = file_name(self.file.as_deref().or(self.module.as_deref())?);
        Some(self.line.map_or_else(|| name.to_owned(), |line| format!("{name}:{line}")))
    }

    /// What all lines of one function share.
    pub fn function_key(&self) -> [Option<&str>; 3] {
        [&self.function, &self.file, &self.module].map(Option::as_deref)
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn without_parameters(function: &str) -> &str {
    let function = function.split_once(" [clone ").map_or(function, |it| it.0);
    let Some(rest) = function.trim_end_matches(" const").strip_suffix(')') else { return function };
    let mut depth = 1;
    for (at, letter) in rest.char_indices().rev() {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        if depth == 0 && at > 0 && !rest[..at].ends_with("operator") {
            return &rest[..at];
        } else if depth == 0 {
            break;
        }
    }
    function
}

/// The name of a C++ template begins with the type of its result, which hides its namespace.
fn without_result(function: &str) -> &str {
    let before_operator = function.split("operator").next().unwrap_or_default();
    let (mut depth, mut start) = (0, 0);
    for (at, letter) in before_operator.char_indices() {
        depth += i32::from("<({".contains(letter)) - i32::from(">)}".contains(letter));
        if letter == ' ' && depth == 0 {
            start = at + 1;
        }
    }
    if function.ends_with('>') { &function[start..] } else { function }
}

/// The calls that a thread was in.
#[derive(Debug, Default)]
pub struct HostStack {
    /// Innermost first. A function that was inlined has a frame of its own.
    pub frames: Vec<Rc<HostFrame>>,
    /// The index of the innermost frame that is the user's. A program that is itself an installed
    /// package has its innermost frame of Python here.
    pub own: Option<usize>,
}

impl HostStack {
    fn new(frames: Vec<Rc<HostFrame>>) -> Self {
        let innermost = |test: fn(&HostFrame) -> bool| frames.iter().position(|it| test(it));
        let own = innermost(|it| it.is_users && it.module.is_none())
            .or_else(|| innermost(|it| it.module.is_none()))
            .or_else(|| native_caller(&frames));
        // An extension with lines to show is the user's as much as the Python that calls it.
        let extension = innermost(|it| it.is_users && it.file.is_some());
        let is_python = own.is_some_and(|at| frames[at].module.is_none());
        Self { own: extension.filter(|_| is_python).or(own), frames }
    }

    /// The frame at [`Self::own`].
    pub fn own_frame(&self) -> Option<&Rc<HostFrame>> {
        self.frames.get(self.own?)
    }

    /// The frames inside that one, or all if there is none.
    pub fn inside(&self) -> &[Rc<HostFrame>] {
        &self.frames[..self.own.unwrap_or(self.frames.len())]
    }

    /// The function that the user's code called or, with no such code, the innermost with a name.
    pub fn callee(&self) -> Option<&Rc<HostFrame>> {
        let mut named = self.inside().iter().filter(|it| it.function.is_some());
        if self.own.is_none() {
            return named.next();
        }
        let is_wrapper = |frame: &HostFrame| {
            frame.file.as_ref().is_some_and(|file| file.contains("/torch/"))
                && frame.function.as_deref().is_some_and(|name| PYTORCH_WRAPPERS.contains(&name))
        };
        named.clone().rfind(|it| !is_wrapper(it)).or(named.next_back())
    }
}

/// The innermost of the user's native frames, past the stubs through which nvcc launches.
fn native_caller(frames: &[Rc<HostFrame>]) -> Option<usize> {
    let users = frames.iter().enumerate().filter(|(_, frame)| frame.is_users);
    let (places, lines): (Vec<_>, Vec<_>) = users
        .map(|(at, it)| {
            let (function, module) = (it.function.clone(), it.module.clone());
            (at, Line { function, module, ..Line::default() })
        })
        .unzip();
    calling_line(&lines).map(|at| places[at])
}

/// Looks stacks up by id, and keeps the latest in bounded memory.
pub struct HostStacks<'a> {
    profile: &'a Profile,
    stacks: HashMap<i64, Rc<HostStack>>,
    segments: HashMap<i64, Vec<Rc<HostFrame>>>,
    held_bytes: usize,
}

impl<'a> HostStacks<'a> {
    /// With nothing read yet.
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, stacks: HashMap::default(), segments: HashMap::default(), held_bytes: 0 }
    }

    /// A sample with no stack has an empty one.
    pub fn get(&mut self, id: Option<i64>) -> Result<Rc<HostStack>> {
        let Some(id) = id else { return Ok(Rc::default()) };
        if let Some(stack) = self.stacks.get(&id) {
            return Ok(stack.clone());
        }
        if self.held_bytes > MAX_HELD_BYTES {
            *self = Self::new(self.profile);
        }
        let sql = "SELECT segment FROM _host_stacks WHERE stack = ? ORDER BY depth LIMIT ?";
        let segments: Vec<i64> =
            self.profile.collect(sql, [id, MAX_FRAMES as i64], |row| row.get(0))?;
        let mut frames = Vec::new();
        for segment in segments {
            if frames.len() < MAX_FRAMES {
                frames.extend_from_slice(self.segment(segment)?);
            }
        }
        self.held_bytes += size_of::<HostStack>() * 2 + frames.capacity() * size_of::<usize>();
        Ok(self.stacks.entry(id).or_insert(Rc::new(HostStack::new(frames))).clone())
    }

    fn segment(&mut self, id: i64) -> Result<&[Rc<HostFrame>]> {
        if !self.segments.contains_key(&id) {
            let sql = "SELECT n.function, n.file, n.line, f.module FROM _host_segments g
                CROSS JOIN _lines n ON n.frame = g.frame LEFT JOIN _frames f ON f.id = g.frame
                WHERE g.segment = ? ORDER BY g.position, n.level LIMIT ?";
            let frames: Vec<_> = self.profile.collect(sql, [id, MAX_FRAMES as i64], |row| {
                let (function, file, line, module) = row.try_into()?;
                Ok(Rc::new(HostFrame::new(Line { function, file, line, module })))
            })?;
            let texts = frames.iter().flat_map(|it| it.function_key()).flatten();
            self.held_bytes += texts.map(str::len).sum::<usize>();
            self.held_bytes += (frames.len() + 1) * 2 * size_of::<HostFrame>();
            self.segments.insert(id, frames);
        }
        Ok(&self.segments[&id])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of frames written as `function file module`, innermost first, with `-` for what is unknown.
    fn own_and_callee(frames: &[&str]) -> [Option<String>; 2] {
        let frame = |text: &&str| {
            let mut words = text.split(' ').map(|it| (it != "-").then(|| it.to_owned()));
            let [function, file, module] = [(); 3].map(|()| words.next().flatten());
            Rc::new(HostFrame::new(Line { function, file, line: None, module }))
        };
        let stack = HostStack::new(frames.iter().map(frame).collect());
        [stack.own_frame(), stack.callee()].map(|frame| frame.map(|it| it.name()))
    }

    #[test]
    fn the_users_frame_is_outside_every_library() {
        let (main, script) = ("main - /app", "step /me/a.py -");
        for (frames, own, callee) in [
            (&["exp - /lib/libm.so.6", "react(int) - /app", main][..], "react", Some("exp")),
            (&["std::sort /usr/include/c++/13/a.h /app", "f a.cpp /app"], "f", Some("std::sort")),
            (&["- - /app", "cudaMalloc - /app", main], "main", Some("cudaMalloc")),
            (&["cudaStep a.cu /app", main], "cudaStep", None),
            (&["MPI_Wait w.c /opt/mpi/libmpi.so.40", main], "main", Some("MPI_Wait")),
            (&["deflate - /conda/lib/libz.so", script], "step", Some("deflate")),
            (&["mine ext.cpp /me/ext.so", script], "mine", None),
            (&["run /v/site-packages/a.py -", "serve /v/site-packages/b.py -"], "run", None),
        ] {
            let expected = [Some(own), callee].map(|name| name.map(str::to_owned));
            assert_eq!(own_and_callee(frames), expected, "{frames:?}");
        }
    }

    #[test]
    fn a_template_is_named_and_judged_without_its_result() {
        for (whole, name, is_users) in [
            (
                "void std::this_thread::sleep_for<long, R<(long)1> >(D const&)",
                "std::this_thread::sleep_for<long, R<(long)1> >",
                false,
            ),
            ("std::vector<int, A> load<unsigned int>()", "load<unsigned int>", true),
            ("unsigned int (anonymous namespace)::f<2>()", "(anonymous namespace)::f<2>", true),
            ("bool Grid::operator< <int>(int)", "Grid::operator< <int>", true),
            ("Grid::operator List<int>()", "Grid::operator List<int>", true),
            ("<Grid as Solve>::step::<f32>", "<Grid as Solve>::step::<f32>", true),
            ("non-virtual thunk to Grid::step()", "non-virtual thunk to Grid::step", true),
        ] {
            let [function, module] = [whole, "/app"].map(|it| Some(it.to_owned()));
            let frame = HostFrame::new(Line { function, module, ..Line::default() });
            assert_eq!((&*frame.name(), frame.is_users), (name, is_users));
        }
    }

    #[test]
    fn only_parameters_are_cut_from_a_name() {
        for (whole, name) in [
            ("cpu_chemistry(double*)", "cpu_chemistry"),
            ("Grid::each(void (*)(int)) const [clone .cold]", "Grid::each"),
            (
                "(anonymous namespace)::Sum::operator()(int)",
                "(anonymous namespace)::Sum::operator()",
            ),
            ("operator()", "operator()"),
            ("main.<locals>.step", "main.<locals>.step"),
        ] {
            assert_eq!(without_parameters(whole), name);
        }
    }
}
