//! From addresses to lines, and from a stack to the line that a user wrote.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use addr2line::Loader;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};
use warplens_names::demangle;
use warplens_spool::details::stamp;

const LARGE_TABLE_BYTES: u64 = 2 << 20;
const STUB: &str = "device_stub_";
const INSTALLED: &[&str] = &["/site-packages/", "/dist-packages/", "/lib/python3", "<frozen "];

/// A place in the source, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// The function.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line's number.
    pub line: Option<u32>,
    /// The file of machine code; `None` for Python.
    pub module: Option<String>,
}

/// The symbols and debugging information of one file of machine code.
pub struct Symbols {
    module: String,
    source: Source,
}

enum Source {
    Debugging(Box<Loader>),
    /// The function at each of the offsets that were asked for.
    Names(HashMap<u64, Rc<str>>),
}

impl Symbols {
    /// Gets ready for these offsets. A file that is gone, or is not the build that ran, knows no names.
    pub fn open(module: &str, recorded_stamp: Option<u64>, offsets: &BTreeSet<u64>) -> Self {
        let is_same = recorded_stamp.is_some() && stamp(Path::new(module)) == recorded_stamp;
        let read = || match function_names(module, offsets) {
            Some(names) => Some(Source::Names(names)),
            None => Some(Source::Debugging(Loader::new(module).ok()?.into())),
        };
        let source = is_same.then(read).flatten().unwrap_or(Source::Names(HashMap::new()));
        Self { module: module.to_owned(), source }
    }

    /// The line at an offset, and then those that it was inlined into. There is always one.
    pub fn lines(&self, offset: u64) -> Vec<Line> {
        let blank = Line { module: Some(self.module.clone()), ..Line::default() };
        let loader = match &self.source {
            Source::Debugging(loader) => loader,
            Source::Names(names) => {
                return vec![Line {
                    function: names.get(&offset).map(|name| name.to_string()),
                    ..blank
                }];
            }
        };
        let mut lines = Vec::new();
        if let Ok(mut frames) = loader.find_frames(offset) {
            while let Ok(Some(frame)) = frames.next() {
                let (name, place) = (frame.function.as_ref(), frame.location.as_ref());
                lines.push(Line {
                    function: name.and_then(|name| name.raw_name().ok()).map(|raw| readable(&raw)),
                    file: place.and_then(|place| place.file).map(str::to_owned),
                    line: place.and_then(|place| place.line),
                    ..blank.clone()
                });
            }
        }
        let mut last = lines.pop().unwrap_or(blank);
        last.function = last.function.or_else(|| loader.find_symbol(offset).map(readable));
        lines.push(last);
        lines
    }
}

/// The functions at some offsets, unless the file has lines to give.
///
/// The user is waiting, and PyTorch's libraries have half a million symbols, so they are passed over
/// once and not sorted. Such a library's little debugging information is of code that it borrowed.
fn function_names(module: &str, offsets: &BTreeSet<u64>) -> Option<HashMap<u64, Rc<str>>> {
    let data = ReadCache::new(File::open(module).ok()?);
    let file = ElfFile64::<Endianness, _>::parse(&data).ok()?;
    let size = |name| file.section_by_name(name).map_or(0, |section| section.size());
    let least = Some(size(".symtab")).filter(|&bytes| bytes > LARGE_TABLE_BYTES).unwrap_or(0);
    if size(".debug_info") > least {
        return None;
    }
    // Every symbol is searched for, and in the set that took a third of the whole lookup.
    let offsets: Vec<_> = offsets.iter().copied().collect();
    let mut names = HashMap::new();
    for symbol in if size(".symtab") > 0 { file.symbols() } else { file.dynamic_symbols() } {
        let later = &offsets[offsets.partition_point(|&it| it < symbol.address())..];
        let mut inside =
            later.iter().take_while(|&it| it - symbol.address() < symbol.size()).peekable();
        if inside.peek().is_some()
            && symbol.kind() == SymbolKind::Text
            && let Ok(raw) = symbol.name()
        {
            let name: Rc<str> = readable(raw).into();
            for &offset in inside {
                // Of a function's aliases, as `read` and `__libc_read`, the shortest is the usual one.
                let known = names.entry(offset).or_insert_with(|| Rc::clone(&name));
                if name.len() < known.len() {
                    *known = Rc::clone(&name);
                }
            }
        }
    }
    Some(names)
}

fn readable(raw: &str) -> String {
    demangle(raw).full.unwrap_or_else(|| raw.to_owned())
}

/// The place in a stack, innermost first, of the line that the user would call the launch's.
pub fn calling_line(stack: &[Line]) -> Option<usize> {
    let file_has = |line: &Line, words: &[&str]| {
        line.file.as_ref().is_some_and(|file| words.iter().any(|word| file.contains(word)))
    };
    let places =
        |test: &dyn Fn(&Line) -> bool, from| (from..stack.len()).find(|&at| test(&stack[at]));
    let is_python = |line: &Line| line.module.is_none();
    let from = after_stubs(stack);
    places(&|line| is_python(line) && !file_has(line, INSTALLED), 0)
        .or_else(|| places(&is_python, 0))
        .or_else(|| places(&|line| line.file.is_some() && !is_toolkit(line), from))
        .or_else(|| places(&|line| line.function.is_some() && !is_toolkit(line), from))
        .or_else(|| places(&|line| !is_toolkit(line), from))
}

/// nvcc turns `<<<…>>>` into a call of a function with the kernel's name, which calls a stub.
fn after_stubs(stack: &[Line]) -> usize {
    let stub = |(at, line): (usize, &'_ Line)| {
        Some((at, line.function.clone().filter(|it| it.contains(STUB))?))
    };
    let Some((at, stub)) = stack.iter().enumerate().rev().find_map(stub) else { return 0 };
    let next = stack.get(at + 1).and_then(|line| line.function.as_deref());
    let is_kernel = next.map(|name| demangle(name).bare).is_some_and(|name| {
        stub.contains(&format!("{}{name}", name.len())) || stub.contains(&format!("{STUB}{name}"))
    });
    at + 1 + usize::from(is_kernel)
}

fn is_toolkit(line: &Line) -> bool {
    let name = |path: &Option<String>| {
        path.as_deref().unwrap_or_default().rsplit(['/', '\\']).next().map(str::to_owned)
    };
    let starts = |text: Option<String>, prefixes: &[&str]| {
        text.is_some_and(|text| prefixes.iter().any(|prefix| text.starts_with(prefix)))
    };
    let function = line.function.as_deref().map(|function| demangle(function).bare);
    starts(name(&line.module), &["libcud", "libcublas", "libcufft", "libcusparse", "libc.so"])
        || starts(
            name(&line.module),
            &["cudart64_", "cublas64_", "cublasLt64_", "cudnn", "cufft64_", "cusparse64_"],
        )
        || starts(name(&line.file), &["cuda_runtime", "device_functions.h"])
        || starts(function, &["cudaLaunch", "cudaGraph", "__cuda", "libcudart_static"])
}
