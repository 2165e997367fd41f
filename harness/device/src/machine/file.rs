//! Changes a machine file's text, and keeps the comments and the layout that its owner gave it.

use overtake_array::{HostMemory, Program};
use serde::Serialize;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, Value};

use super::{FORMAT, Machine, Measured, Stated, TunedCall, TunedTile, VERSION, fingerprint};
use crate::{Facts, Settings, Shape, Tile};

pub struct MachineFile {
    document: DocumentMut,
}

impl MachineFile {
    /// `text` is the file's, or `None` for a new one.
    pub fn open(text: Option<&str>, device: &str) -> Result<Self, String> {
        let new = format!("format = \"{FORMAT}\"\nversion = {VERSION}\n");
        let text = text.unwrap_or(&new);
        Machine::parse(text)?;
        let mut document: DocumentMut = text.parse().map_err(|error| format!("{error}"))?;
        set(&mut document, "device", device.into());
        Ok(Self { document })
    }

    pub fn text(&self) -> String {
        self.document.to_string()
    }

    /// A fact that the file states already stays, since its owner may have corrected the driver.
    pub fn set_probed(&mut self, facts: &Facts, measured: &Measured, moment: &str) {
        for (key, text) in [("status", "probed"), ("driver", &facts.driver), ("probed", moment)] {
            set(&mut self.document, key, text.into());
        }
        let stated = Stated {
            group_width: Some(facts.group_width as i64),
            group_limit: Some(facts.group_limit as i64),
            local_bytes: Some(facts.local_bytes as i64),
            item_registers: Some(facts.item_registers as i64),
            f64: Some(facts.f64),
            f16: Some(facts.f16),
            matrix_instruction: Some(facts.matrix_instruction),
            unified_memory: Some(facts.unified_memory),
            // What a driver says of its memory changes with the display and from boot to boot.
            ..Stated::default()
        };
        self.edit_table("facts", |table| {
            for (key, value) in keys(&stated) {
                table.entry(&key).or_insert(value);
            }
        });
        self.edit_table("measured", |table| assign(table, measured));
    }

    /// Replaces what the file holds for this program, and for each product that has a tile.
    pub fn set_tuned(
        &mut self,
        purpose: &str,
        program: &Program,
        host_memory: HostMemory,
        settings: &Settings,
    ) {
        let call = TunedCall {
            purpose: purpose.to_owned(),
            program: fingerprint(program),
            host_memory,
            chunks: settings.chunks,
            chain_rows: settings.chain_rows,
            group: settings.group,
            vector_width: settings.vector_width,
            in_place: (settings.in_place || settings.over_link).then_some(true),
        };
        let same = |table: &Table| {
            let text = |key| table.get(key).and_then(Item::as_str);
            text("program") == Some(&call.program)
                && text("host_memory") == Some(&host_memory.to_string())
        };
        self.set_entry("call", same, &call);
        for (&shape, &tile) in &settings.tiles {
            let Shape { batches, m, k, n } = shape;
            let Tile { rows, columns, depth, item_rows, item_columns, slices } = tile;
            let tuned = TunedTile {
                shape: vec![batches, m, k, n],
                rows,
                columns,
                depth,
                item_rows,
                item_columns,
                slices,
            };
            let same = |table: &Table| {
                let sizes = table.get("shape").and_then(Item::as_array).into_iter().flatten();
                sizes.map(Value::as_integer).eq(tuned.shape.iter().map(|&size| Some(size as i64)))
            };
            self.set_entry("tile", same, &tuned);
        }
    }

    fn edit_table(&mut self, name: &str, edit: impl FnOnce(&mut Table)) {
        let item = self.document.entry(name).or_insert(Item::None);
        let mut table = std::mem::take(item).into_table().unwrap_or_default();
        edit(&mut table);
        *item = Item::Table(table);
    }

    fn set_entry(&mut self, list: &str, same: impl Fn(&Table) -> bool, entry: &impl Serialize) {
        let item = self.document.entry(list).or_insert(Item::None);
        let mut tables: ArrayOfTables =
            std::mem::take(item).into_array_of_tables().unwrap_or_default();
        if !tables.iter().any(&same) {
            tables.push(keys(entry));
        }
        tables.iter_mut().filter(|table| same(table)).for_each(|table| assign(table, entry));
        *item = Item::ArrayOfTables(tables);
    }
}

fn keys(entry: &impl Serialize) -> Table {
    toml_edit::ser::to_document(entry).expect("an entry is numbers and text").into_table()
}

/// Gives the table exactly the entry's keys.
fn assign(table: &mut Table, entry: &impl Serialize) {
    let new = keys(entry);
    table.retain(|key, _| new.contains_key(key));
    for (key, item) in new {
        item.into_value().into_iter().for_each(|value| set(table, &key, value));
    }
}

/// A comment after the old value stays.
fn set(table: &mut Table, key: &str, mut value: Value) {
    let item = table.entry(key).or_insert(Item::None);
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = Item::Value(value);
}
