//! From addresses to lines, and from a stack to the line that a user wrote.

use std::fs::File;
use std::path::Path;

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

/// For each of these offsets in a file of machine code, which must be sorted: its line, and then
/// those that it was inlined into. There is always one. A file that is gone, or is not the build
/// that ran, knows no names.
pub fn lines_at(module: &str, recorded_stamp: Option<u64>, offsets: &[u64]) -> Vec<Vec<Line>> {
    let blank = Line { module: Some(module.to_owned()), ..Line::default() };
    if recorded_stamp.is_some() && stamp(Path::new(module)) == recorded_stamp {
        if let Some(names) = function_names(module, offsets) {
            let line = |function| vec![Line { function, ..blank.clone() }];
            return names.into_iter().map(line).collect();
        }
        if let Ok(loader) = Loader::new(module) {
            return offsets.iter().map(|&offset| inlined_lines(&loader, offset, &blank)).collect();
        }
    }
    vec![vec![blank]; offsets.len()]
}

fn inlined_lines(loader: &Loader, offset: u64, blank: &Line) -> Vec<Line> {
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
    let mut last = lines.pop().unwrap_or_else(|| blank.clone());
    last.function = last.function.or_else(|| loader.find_symbol(offset).map(readable));
    lines.push(last);
    lines
}

/// The function at each offset, unless the file has lines to give.
///
/// The user is waiting, and PyTorch's libraries have half a million symbols, so they are passed over
/// once and not sorted. Such a library's little debugging information is of code that it borrowed.
fn function_names(module: &str, offsets: &[u64]) -> Option<Vec<Option<String>>> {
    let data = ReadCache::new(File::open(module).ok()?);
    let file = ElfFile64::<Endianness, _>::parse(&data).ok()?;
    let size = |name| file.section_by_name(name).map_or(0, |section| section.size());
    let least = Some(size(".symtab")).filter(|&bytes| bytes > LARGE_TABLE_BYTES).unwrap_or(0);
    if size(".debug_info") > least {
        return None;
    }
    let mut names: Vec<Option<String>> = vec![None; offsets.len()];
    for symbol in if size(".symtab") > 0 { file.symbols() } else { file.dynamic_symbols() } {
        let first = offsets.partition_point(|&it| it < symbol.address());
        let inside =
            offsets[first..].iter().take_while(|&it| it - symbol.address() < symbol.size()).count();
        if inside > 0
            && symbol.kind() == SymbolKind::Text
            && let Ok(raw) = symbol.name()
        {
            let name = readable(raw);
            for known in &mut names[first..][..inside] {
                // Of a function's aliases, as `read` and `__libc_read`, the shortest is the usual one.
                if known.as_ref().is_none_or(|known| name.len() < known.len()) {
                    *known = Some(name.clone());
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
