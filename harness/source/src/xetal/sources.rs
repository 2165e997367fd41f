//! A program's file and its libraries: finding them, and what each name in them refers to.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use overtake_array::{Precision, text};

use super::fault::{Fault, Kind, Origin, Place, Tried};
use super::limits::{self, FILES, SOURCE_BYTES};
use super::syntax::tree::{Import, Item, Name, Statement};
use super::syntax::{is_function, parse};

/// A library that travels within the binary.
struct BuiltIn {
    name: &'static str,
    text: &'static str,
}

const ACCEL: BuiltIn = BuiltIn { name: "Accel", text: include_str!("libraries/Accel.xtl") };

/// The installed ones call native code, and so are never read.
const NATIVE: [BuiltIn; 2] = [
    BuiltIn { name: "Gpu", text: include_str!("libraries/Gpu.xtl") },
    BuiltIn { name: "Clock", text: include_str!("libraries/Clock.xtl") },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ItemId {
    pub file: usize,
    pub index: usize,
}

impl ItemId {
    /// From where all of the program's own names are seen.
    pub const END: Self = Self { file: 0, index: usize::MAX };
}

#[derive(Default)]
struct Module {
    /// How messages name it.
    label: String,
    /// Its real path, or a built-in library's name.
    identity: PathBuf,
    folder: PathBuf,
    text: String,
    items: Vec<Item>,
    aliases: HashMap<String, Imported>,
    /// Why it cannot be used, if so.
    fault: Option<Fault>,
    /// The items that bind each name, in order.
    bindings: HashMap<Name, Vec<usize>>,
    /// Built-in definitions that replace its own.
    stand_ins: HashMap<Name, ItemId>,
}

struct Imported {
    /// As it is written.
    library: String,
    /// A library that cannot be read stops only what uses it.
    file: Tried<usize>,
}

pub(super) struct Sources {
    modules: Vec<Module>,
    search: Vec<PathBuf>,
    precision: Precision,
}

/// Bytes that are not UTF-8 matter only outside comments, and are refused there.
pub(super) fn read_text(path: &Path, most: u64) -> Result<String, String> {
    let problem = |error: std::io::Error| format!("cannot read it: {}", error.kind());
    if !std::fs::metadata(path).map_err(problem)?.is_file() {
        return Err("it is not a file".to_owned());
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|f| f.take(most + 1).read_to_end(&mut bytes))
        .map_err(problem)?;
    if bytes.len() as u64 > most {
        return Err(format!("it is larger than the limit of {}", text::bytes(most)));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

impl Sources {
    /// Libraries are looked for beside the file that names them, and then in the `search` folders.
    pub fn load(path: &Path, search: &[PathBuf], precision: Precision) -> Result<Self, String> {
        let text = read_text(path, SOURCE_BYTES).map_err(|e| format!("{}: {e}", path.display()))?;
        let mut sources = Self { modules: Vec::new(), search: search.to_vec(), precision };
        match sources.add(Module::at(path, text), &mut Vec::new()) {
            Ok(_) => Ok(sources),
            Err(fault) => Err(sources.describe(&fault)),
        }
    }

    /// `open` lists the files whose imports are being followed.
    fn add(&mut self, module: Module, open: &mut Vec<usize>) -> Tried<usize> {
        let file = self.modules.len();
        self.modules.push(module);
        let parsed = parse(&self.modules[file].text, file)?;
        let module = &mut self.modules[file];
        for (index, item) in parsed.items.iter().enumerate() {
            let Statement::Binding(pattern, _) = &item.statement else { continue };
            for name in pattern.names() {
                let places = module.bindings.entry(name.clone()).or_default();
                if let (Some(&first), true) = (places.first(), is_function(&name)) {
                    let line = parsed.items[first].place.line;
                    return Err(item
                        .place
                        .error(format!("{name} is already defined, on line {line}")));
                }
                places.push(index);
            }
        }
        module.items = parsed.items;
        open.push(file);
        for import in parsed.imports {
            let origin = Origin::default().then(import.place);
            let found = self.import(file, &import, open).map_err(|f| f.within("u_se<").at(origin));
            let found = match found {
                Err(fault) if fault.kind == Kind::Limit => return Err(fault),
                found => found,
            };
            let identity = found.as_ref().ok().copied();
            let imported = Imported { library: import.library, file: found };
            let old = self.modules[file].aliases.insert(import.alias, imported);
            if old.is_some_and(|old| old.file.ok() != identity) {
                return Err(import.place.error("u_se<: this alias is another library's already"));
            }
        }
        open.pop();
        Ok(file)
    }

    fn import(&mut self, from: usize, import: &Import, open: &mut Vec<usize>) -> Tried<usize> {
        let module = self.locate(from, &import.library)?;
        let known = self.modules.iter().position(|other| other.identity == module.identity);
        if let Some(start) = open.iter().position(|&file| Some(file) == known) {
            let chain =
                open[start..].iter().chain(&known).map(|&file| &self.modules[file].label[..]);
            let chain = chain.collect::<Vec<_>>().join(" uses ");
            return Err(Kind::Error.because(format!("an import cycle: {chain}")));
        }
        if let Some(file) = known {
            return self.modules[file].fault.clone().map_or(Ok(file), Err);
        }
        if self.modules.len() >= FILES {
            return Err(limits::exceeded(FILES, "files"));
        }
        let is_accel = module.identity.file_name().is_some_and(|name| name == "Accel.xtl");
        let file = self.modules.len();
        let depth = open.len();
        if let Err(fault) = self.add(module, open) {
            open.truncate(depth);
            self.modules[file].fault = Some(fault.clone());
            return Err(fault);
        }
        if is_accel {
            self.stand_in(file)?;
        }
        Ok(file)
    }

    fn locate(&self, from: usize, library: &str) -> Tried<Module> {
        if let Some(native) = NATIVE.into_iter().find(|native| native.name == library) {
            return Ok(Module::built_in(native));
        }
        let is_path = is_path(library);
        let name =
            if library.ends_with(".xtl") { library.into() } else { format!("{library}.xtl") };
        let search = self.search.iter().filter(|_| !is_path);
        for path in [&self.modules[from].folder].into_iter().chain(search).map(|f| f.join(&name)) {
            if path.exists() {
                let text = read_text(&path, SOURCE_BYTES);
                let text =
                    text.map_err(|e| Kind::Error.because(format!("{}: {e}", path.display())))?;
                return Ok(Module::at(&path, text));
            }
            // A library of macros alone is refused only where one is used.
            if path.with_extension("xtlm").exists() {
                return Ok(Module::at(&path, String::new()));
            }
        }
        if library == ACCEL.name {
            return Ok(Module::built_in(ACCEL));
        }
        let also = if is_path { "" } else { ", or in a folder of XETAL_PATH" };
        Err(Kind::Error.because(format!("there is no {name} beside this file{also}")))
    }

    /// An installed Accel takes a row's largest out by subtracting 1e300, which only f64 holds.
    fn stand_in(&mut self, installed: usize) -> Tried<()> {
        let accel = self.add(Module::built_in(ACCEL), &mut Vec::new())?;
        for (name, indices) in self.modules[accel].bindings.clone() {
            let module = &mut self.modules[installed];
            let largest = self.precision.stored().largest();
            let theirs = module.bindings.get(&name).map(|indices| &module.items[indices[0]]);
            if name.starts_with("l:") && theirs.is_some_and(|item| item.largest_literal > largest) {
                module.stand_ins.insert(name, ItemId { file: accel, index: indices[0] });
            }
        }
        Ok(())
    }

    /// What to tell the user, if `id` replaces a definition of theirs.
    pub fn stand_in_notice(&self, id: ItemId) -> Option<String> {
        self.modules.iter().find_map(|module| {
            let (name, _) = module.stand_ins.iter().find(|(_, other)| **other == id)?;
            let label = &module.label;
            let precision = self.precision;
            Some(format!(
                "{name} in {label} has a number that does not fit {precision}, so the built-in one is used"
            ))
        })
    }

    pub fn items(&self, file: usize) -> &[Item] {
        &self.modules[file].items
    }

    pub fn item(&self, id: ItemId) -> &Item {
        &self.modules[id.file].items[id.index]
    }

    /// The program's own file, as it was named.
    pub fn label(&self) -> &str {
        &self.modules[0].label
    }

    pub fn is_built_in(&self, file: usize) -> bool {
        NATIVE.iter().chain([&ACCEL]).any(|library| self.modules[file].identity == *library.name)
    }

    pub fn folder(&self, file: usize) -> &Path {
        &self.modules[file].folder
    }

    /// The item that binds a name as `from` sees it, and what it calls it. Only a function may be
    /// defined after its use.
    pub fn find(&self, from: ItemId, name: &Name) -> Option<(ItemId, Name)> {
        let alias = name
            .split_once(':')
            .map(|(alias, rest)| (self.modules[from.file].aliases.get(alias), rest));
        let (file, name, before) = match alias {
            Some((Some(imported), rest)) => {
                (*imported.file.as_ref().ok()?, format!("l:{rest}").into(), usize::MAX)
            }
            _ => (from.file, name.clone(), from.index),
        };
        if let Some(&id) = self.modules[file].stand_ins.get(&name) {
            return Some((id, name));
        }
        let indices = self.modules[file].bindings.get(&name)?;
        let earlier = indices[..indices.partition_point(|&index| index < before)].last();
        let index = *earlier.or(indices.first().filter(|_| is_function(&name)))?;
        Some((ItemId { file, index }, name))
    }

    /// Why a name with a prefix means nothing in a file.
    pub fn lacks(&self, file: usize, name: &str) -> Option<Fault> {
        let (alias, _) =
            name.split_once(':').filter(|(alias, _)| !["u", "l", "h"].contains(alias))?;
        let imported = self.modules[file].aliases.get(alias);
        Some(Kind::Error.because(match imported.map(|imported| &imported.file) {
            Some(Err(fault)) => return Some(fault.clone()),
            Some(Ok(library)) => {
                format!("{name} is not defined in {}", self.modules[*library].label)
            }
            None => format!("{name}: no library is imported as {alias}:"),
        }))
    }

    /// The names that the program's own statements among these mention.
    pub fn used_by(&self, items: &[ItemId]) -> HashSet<Name> {
        let of_main_file = items.iter().filter(|id| id.file == 0);
        of_main_file.flat_map(|&id| &self.item(id).uses).map(|(name, _)| name.clone()).collect()
    }

    /// How many of the program's own statements bind this name.
    pub fn bindings(&self, name: &str) -> usize {
        self.modules[0].bindings.get(name).map_or(0, Vec::len)
    }

    /// The library that the program imports under this alias, as a file in another folder would name it.
    pub fn library(&self, alias: &str) -> Option<String> {
        let library = &self.modules[0].aliases.get(alias)?.library;
        let path = || std::path::absolute(self.folder(0).join(library)).ok();
        Some(if is_path(library) {
            path()?.to_string_lossy().into_owned()
        } else {
            library.clone()
        })
    }

    /// One of the program's own statements, as it is written.
    pub fn text(&self, id: ItemId) -> &str {
        let text = &self.modules[id.file].text;
        let offset = |Place { line, column, .. }: Place| {
            let is_break = |at: usize| !text[at..].starts_with("\r\n");
            let breaks = text.match_indices(['\n', '\r']).filter(|&(at, _)| is_break(at));
            let start = breaks.map(|(at, _)| at + 1).take(line as usize - 1).last().unwrap_or(0);
            let mut characters = text[start..].char_indices();
            characters.nth(column as usize - 1).map_or(text.len(), |(at, _)| start + at)
        };
        let item = self.item(id);
        text[offset(item.place)..item.end.map_or(text.len(), offset)].trim_end()
    }

    pub fn spot(&self, Place { file, line, column }: Place) -> String {
        format!("{}:{line}:{column}", self.modules[file].label)
    }

    /// A place's file and line, with what the line says.
    pub fn quote(&self, Place { file, line, .. }: Place) -> String {
        const LONGEST: usize = 160;
        let Module { label, text, .. } = &self.modules[file];
        let lines = text.split('\n').flat_map(|line| line.trim_end_matches('\r').split('\r'));
        let line_text = { lines }.nth(line as usize - 1).unwrap_or_default().trim();
        let cut = if line_text.chars().nth(LONGEST).is_some() { " …" } else { "" };
        format!("{label}:{line}: {line_text:.LONGEST$}{cut}")
    }

    pub fn describe(&self, fault: &Fault) -> String {
        let message = &fault.message;
        match fault.origin {
            None => format!("{}: {message}", self.label()),
            Some(Origin { place, caller: Some(caller) }) if caller != place => {
                format!("{}: {message} (in {})", self.spot(caller), self.spot(place))
            }
            Some(Origin { place, .. }) => format!("{}: {message}", self.spot(place)),
        }
    }
}

fn is_path(library: &str) -> bool {
    library.contains('/') || library.ends_with(".xtl")
}

impl Module {
    fn at(path: &Path, text: String) -> Self {
        Self {
            label: path.display().to_string(),
            identity: path.canonicalize().unwrap_or_else(|_| path.to_owned()),
            folder: path.parent().unwrap_or(path).to_owned(),
            text,
            ..Self::default()
        }
    }

    fn built_in(BuiltIn { name, text }: BuiltIn) -> Self {
        let label = format!("built-in {name}");
        Self { label, identity: name.into(), text: text.to_owned(), ..Self::default() }
    }
}
